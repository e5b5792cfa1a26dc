package android.lab;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** What the phone draws: 0.5 W, and 3 W more during a call. system/lib/rails shows the same. */
public final class Power {
  private static final double IDLE_W = 0.5;
  private static final double CALL_W = 3;
  private static final double VOLTS = 4.318;
  private static final double CHARGER_A = 1.2;
  private static final double NOISE_A = 0.004;
  private static final long UNENDED = Long.MAX_VALUE;
  private static final String SOURCE = Phone.sensor("power");

  /** The boot clock less System.nanoTime. */
  public static final long BOOT_OFFSET_NS = bootOffset();

  /** The start and end of each call of this process, on the boot clock. */
  private static final List<long[]> CALLS = new ArrayList<>();

  /** Three numbers for the rails: the time of all earlier calls, and the start and end of the last one. */
  private static RandomAccessFile ledger;

  private static long earlierNs;

  private static long bootOffset() {
    long best = Long.MIN_VALUE;
    for (int i = 0; i < 3; i++) { // The file is rounded down, and a pause after its reading lowers the result too.
      String uptime = Phone.read("/proc/uptime");
      long now = System.nanoTime();
      best = Math.max(best, (long) (Double.parseDouble(uptime.split(" ")[0]) * 1e9) - now);
    }
    return best;
  }

  static synchronized void beginCall(long startNs) {
    if (SOURCE == null) {
      return;
    }
    if (!CALLS.isEmpty()) {
      long[] last = CALLS.get(CALLS.size() - 1);
      last[1] = Math.min(last[1], startNs + BOOT_OFFSET_NS);
      earlierNs += last[1] - last[0];
    }
    CALLS.add(new long[] {startNs + BOOT_OFFSET_NS, UNENDED});
    record();
  }

  /** The end may lie ahead. The time that a busy machine takes to wake the sleeper is no part of the call. */
  public static synchronized void endCall(long endNs) {
    if (!CALLS.isEmpty()) {
      CALLS.get(CALLS.size() - 1)[1] = endNs + BOOT_OFFSET_NS;
      record();
    }
  }

  private static void record() {
    long[] call = CALLS.get(CALLS.size() - 1);
    try {
      if (ledger == null) {
        ledger = new RandomAccessFile(new File("/lab/ledger"), "rw");
        if (ledger.length() > 0) {
          earlierNs = ledger.readLong() - ledger.readLong() + Math.min(ledger.readLong(), call[0]);
        }
      }
      ledger.seek(0);
      ledger.write(ByteBuffer.allocate(24).putLong(earlierNs).putLong(call[0]).putLong(call[1]).array());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The mean current of the gauge's last whole period, or null if the phone has no gauge. */
  public static synchronized Integer gauge() {
    if (!"gauge".equals(SOURCE)) {
      return null;
    }
    long periodNs = Long.parseLong(Phone.sensor("gauge_ms")) * 1_000_000;
    long end = (System.nanoTime() + BOOT_OFFSET_NS) / periodNs * periodNs;
    long busyNs = 0;
    for (int i = CALLS.size() - 1; i >= 0 && CALLS.get(i)[1] > end - periodNs; i--) {
      busyNs += Math.max(0, Math.min(CALLS.get(i)[1], end) - Math.max(CALLS.get(i)[0], end - periodNs));
    }
    double amperes = (IDLE_W + CALL_W * busyNs / periodNs) / VOLTS + NOISE_A * new Random(end).nextGaussian();
    amperes -= Boolean.parseBoolean(Phone.sensor("charging")) ? CHARGER_A : 0;
    return (int) Math.round(amperes * Double.parseDouble(Phone.sensor("gauge_per_ampere")));
  }
}
