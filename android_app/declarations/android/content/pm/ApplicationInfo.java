package android.content.pm;

public class ApplicationInfo {
  public static int FLAG_DEBUGGABLE;
  public int flags;
  public String nativeLibraryDir;
}
