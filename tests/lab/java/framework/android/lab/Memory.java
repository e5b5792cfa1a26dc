package android.lab;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/**
 * Swap and GPU memory, which this machine lacks. Where a test asks for them, `system/lib/sandbox` mounts two
 * files over the app's `status` and `smaps`, and this class fills them: the real ones, plus what the kernel and
 * the GPU's driver would add.
 */
public final class Memory {
  private static final long SPIKE_NS = 300_000_000L;
  private static final File STATUS = new File("/lab/proc.status");
  private static final File SMAPS = new File("/lab/proc.smaps");

  /** Whether the model has been called, and so has its buffers and its pages in swap. */
  private static boolean working;

  private static boolean inSpike;

  static synchronized void noteFirstCall() {
    working = true;
    if (kb("spike_mb") > 0) {
      inSpike = true;
      refresh();
      LockSupport.parkNanos(SPIKE_NS);
      inSpike = false;
    }
    refresh();
  }

  /** As android_os_Debug.cpp: Adreno's mapped pages, and what memtrack says that no mapping shows. */
  public static synchronized long graphicsKb() {
    refresh();
    return Boolean.parseBoolean(Phone.sensor("memtrack")) ? kb("window_mb") + gpuKb() : mappedKb();
  }

  static synchronized void refresh() {
    if (Phone.isShell || !STATUS.exists()) {
      return;
    }
    String real = "/proc/self/task/" + Phone.pid();
    // Mali's driver adds all its pages to the counter of file pages, and no mapping shows them.
    long counted = Phone.sensor("gpu").equals("mali") ? gpuKb() : mappedKb();
    long shared = Phone.sensor("gpu").equals("adreno-shmem") ? counted : 0;
    long swapped = kb("zygote_swapped_mb") + (working ? kb("swapped_mb") : 0);
    long spike = inSpike ? kb("spike_mb") : 0;
    Map<String, Long> added =
        Map.of(
            "VmHWM", counted + (working ? kb("spike_mb") : 0), "VmRSS", counted + spike, "RssAnon", spike,
            "RssFile", counted - shared, "RssShmem", shared, "VmSwap", swapped);
    StringBuilder status = new StringBuilder();
    for (String line : Phone.read(real + "/status").split("\n")) {
      String key = line.substring(0, line.indexOf(':'));
      if (added.containsKey(key)) {
        long value = Long.parseLong(line.replaceAll("\\D", "")) + added.get(key);
        line = key + ":\t" + padded(value) + " kB";
      }
      status.append(line).append('\n');
    }
    overwrite(STATUS, status.toString());
    String size = padded(mappedKb()) + " kB\n";
    String none = padded(0) + " kB\n";
    overwrite(
        SMAPS,
        "7a1c000000-7a5c000000 rw-s 00042000 00:11 1187                           /dev/kgsl-3d0\n"
            + ("Size:           " + size + "Rss:            " + size + "Pss:            " + size)
            + ("Shared_Clean:   " + none + "Shared_Dirty:   " + none)
            + ("Private_Clean:  " + none + "Private_Dirty:  " + size + "Swap:           " + none)
            + "VmFlags: rd wr sh mr mw me ms dc de dd mm\n"
            + Phone.read(real + "/smaps"));
  }

  private static long gpuKb() {
    return working ? kb("gpu_mb") : 0;
  }

  /** On Adreno, a quarter of the buffers are mapped into the process. */
  private static long mappedKb() {
    return Phone.sensor("gpu").startsWith("adreno") && !Phone.isShell ? gpuKb() / 4 : 0;
  }

  private static long kb(String sensor) {
    return Long.parseLong(Phone.sensor(sensor)) << 10;
  }

  private static String padded(long value) {
    String digits = Long.toString(value);
    return " ".repeat(Math.max(0, 8 - digits.length())) + digits;
  }

  /** In place, since the file is mounted, and never empty, since a sampler may be reading it. */
  private static void overwrite(File path, String text) {
    try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
      file.write(text.getBytes(StandardCharsets.UTF_8));
      file.setLength(file.getFilePointer());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
