package android.system;

public final class Os {
  public static native void setenv(String name, String value, boolean overwrite) throws ErrnoException;
}
