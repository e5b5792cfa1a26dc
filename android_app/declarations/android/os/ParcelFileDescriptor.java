package android.os;

public class ParcelFileDescriptor {
  public static int MODE_READ_ONLY;
  public static native ParcelFileDescriptor open(java.io.File file, int mode) throws java.io.FileNotFoundException;
}
