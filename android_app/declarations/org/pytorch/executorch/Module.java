package org.pytorch.executorch;

public class Module {
  public static int LOAD_MODE_FILE;
  public static int LOAD_MODE_MMAP;
  public static native Module load(String path, int loadMode, int threads);
  public native void loadMethod(String method);
  public native EValue[] execute(String method, EValue... inputs);
  public native boolean etdump(String path);
  public native void destroy();
}
