package android.lab;

import android.app.Activity;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** The process-wide state of libexecutorch.so. In the lab's AARs, that file is a list of settings. */
public final class Library {
  private static final long BOOST_NS = 2_500_000_000L;
  private static final double BOOSTED_SHARE = 0.7;
  private static final double COLLAPSED_SLOWDOWN = 3;
  private static final String SETTINGS = settings();
  private static final List<ByteBuffer> BALLAST = new ArrayList<>();

  public static final boolean PROFILES = Boolean.parseBoolean(Phone.field(SETTINGS, "profiling="));
  public static final int CORES = Phone.read("/proc/cpuinfo").split("processor\t").length - 1;

  /** The size of the one thread pool, which the last caller decides. */
  public static volatile int threads = CORES;

  private static double slowdown;
  private static boolean boostsLaunches;

  private static String settings() {
    try (InputStream file = Phone.packed("lib/" + Phone.prop("ro.product.cpu.abi") + "/libexecutorch.so")) {
      return new String(file.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException | NullPointerException error) {
      throw new UnsatisfiedLinkError("dlopen failed: library \"libexecutorch.so\" not found");
    }
  }

  /** Whether the APK, or the library path of a shell's process, has this library. */
  static boolean has(String name) {
    try (InputStream file = Phone.packed("lib/" + Phone.prop("ro.product.cpu.abi") + "/" + name)) {
      return file != null;
    } catch (IOException absent) {
      return false;
    }
  }

  /** QNN's delegate registers itself from a library of its own. */
  public static String[] backends() {
    String qnn = has("libqnn_executorch_backend.so") ? "QnnBackend" : "";
    return (Phone.field(SETTINGS, "backends=") + qnn).split("\0");
  }

  /** Null if calls go to the real runtime. */
  public static Link connect() {
    return Phone.sensor("call_ms") == null ? new Link() : null;
  }

  /** The real runtime even under `call_ms`, if this process's job saves or scores outputs. Otherwise null. */
  public static Link connectForOutputs() {
    boolean saves = Phone.job != null && Phone.read(Phone.job).matches("(?s).*(\"save_outputs\":\\s*true|\"kind\":\\s*\"score\").*");
    return saves ? new Link() : null;
  }

  /** What the runtime has logged so far, oldest first. */
  public static String earlierLog() {
    String log = Phone.sensor("earlier_log");
    return log == null ? "" : log;
  }

  /** Records what a test cannot see in a reply. */
  public static void note(String line) {
    Phone.append("/lab/runtime", line + "\n");
  }

  /** The start of a call or a token. The first is the stage `round`. */
  public static synchronized long begin() {
    if (slowdown == 0) {
      Phone.stage("round", "");
      Memory.noteFirstCall();
      slowdown = Double.parseDouble(Phone.field(SETTINGS, "slowdown="));
      slowdown *= Double.parseDouble(Phone.sensor("slowdown"));
      String mostThreads = Phone.sensor("collapse_above");
      if (mostThreads != null && threads > Integer.parseInt(mostThreads)) {
        slowdown *= COLLAPSED_SLOWDOWN;
      }
      boostsLaunches = Boolean.parseBoolean(Phone.sensor("launch_boost"));
    }
    Power.beginCall(System.nanoTime());
    return System.nanoTime();
  }

  /** Stretches the work that began at `start`, and took at least `leastNs`, by the build's and the heat's share. */
  public static void finish(long start, long leastNs) {
    Long launchedAtNs = Activity.launchedAtNs;
    boolean boosted = boostsLaunches && launchedAtNs != null && start - launchedAtNs < BOOST_NS;
    double simulatedNs = boosted ? leastNs * BOOSTED_SHARE : leastNs;
    long end = start + (long) (Math.max(System.nanoTime() - start, simulatedNs) * slowdown);
    Power.endCall(end);
    for (long left = end - System.nanoTime(); left > 0; left = end - System.nanoTime()) {
      LockSupport.parkNanos(left);
    }
  }

  public static long simulatedCallNs() {
    String milliseconds = Phone.sensor("call_ms");
    return milliseconds == null ? 0 : (long) (Double.parseDouble(milliseconds) * 1e6);
  }

  /** The real runtime lives in another process, so this one takes as much memory to show for it. */
  static synchronized void occupy(long bytes) {
    for (long left = bytes; left > 0; left -= 1 << 28) {
      BALLAST.add(ByteBuffer.allocateDirect((int) Math.min(left, 1 << 28)));
    }
  }

  /** As SIGABRT: never returns. */
  public static Error abort(String message) {
    Phone.request(Phone.name(), "native-abort " + Phone.app + " " + Phone.pid() + " " + message);
    return new AssertionError("outlived an abort");
  }
}
