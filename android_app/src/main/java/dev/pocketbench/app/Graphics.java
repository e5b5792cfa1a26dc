package dev.pocketbench.app;

import android.os.Debug;

/** The GPU memory of this process, as `dumpsys meminfo` gives it under Graphics. It needs no context. */
final class Graphics {
  private Graphics() {}

  static long bytes() {
    Debug.MemoryInfo info = new Debug.MemoryInfo();
    Debug.getMemoryInfo(info);
    return Long.parseLong(info.getMemoryStat("summary.graphics")) << 10;
  }
}
