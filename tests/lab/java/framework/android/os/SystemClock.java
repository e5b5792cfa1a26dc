package android.os;

import android.lab.Power;
import java.io.File;

public final class SystemClock {
  /** With this file, the phone is in deep sleep for a second between any two readings. */
  private static final boolean DOZES = new File("/lab/dozes").exists();

  private static long sleptNs;

  public static long elapsedRealtimeNanos() {
    sleptNs += DOZES ? 1_000_000_000 : 0;
    return System.nanoTime() + Power.BOOT_OFFSET_NS + sleptNs;
  }
}
