package android.os;

import android.lab.Power;

public final class SystemClock {
  public static long elapsedRealtimeNanos() {
    return System.nanoTime() + Power.BOOT_OFFSET_NS;
  }
}
