package android.os;

import android.lab.Memory;

public final class Debug {
  public static void getMemoryInfo(MemoryInfo memoryInfo) {
    memoryInfo.graphicsKb = Memory.graphicsKb();
  }

  public static class MemoryInfo {
    private long graphicsKb;

    public String getMemoryStat(String statName) {
      return statName.equals("summary.graphics") ? Long.toString(graphicsKb) : null;
    }
  }
}
