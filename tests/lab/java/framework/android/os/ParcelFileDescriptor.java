package android.os;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;

public class ParcelFileDescriptor {
  public static final int MODE_READ_ONLY = 0x10000000;

  /** The lab's own. */
  public FileInputStream stream;

  public static ParcelFileDescriptor open(File file, int mode) throws FileNotFoundException {
    ParcelFileDescriptor opened = new ParcelFileDescriptor();
    opened.stream = new FileInputStream(file);
    return opened;
  }
}
