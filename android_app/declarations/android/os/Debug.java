package android.os;

public final class Debug {
  public static native void getMemoryInfo(MemoryInfo memoryInfo);

  public static class MemoryInfo {
    public native String getMemoryStat(String statName);
  }
}
