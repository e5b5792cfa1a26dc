package dev.pocketbench.app.core;

import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CountDownLatch;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * The most memory that this process was seen to hold.
 *
 * <p>The kernel remembers the peak of resident memory, but not that of its parts or of swap. So a thread samples
 * them through the load and the warm-up, and stops before the timed calls.
 */
final class MemoryMeter implements Runnable {
  private static final long PERIOD_MS = 20;
  private static final long UNKNOWN = -1;

  /** The one GPU device whose mapped pages Android adds to its figure for graphics. */
  private static final String ADRENO = " /dev/kgsl-3d0";

  private final Surroundings surroundings;
  private final Thread sampler = new Thread(this, "memory");
  private final CountDownLatch loading = new CountDownLatch(1);

  /** One buffer for all samples, so that they leave little for the collector. */
  private final byte[] buffer = new byte[8192];

  private long peak = UNKNOWN;
  private long unreclaimable = UNKNOWN;
  private long swappedAtStart = UNKNOWN;
  private long mostSwapped = UNKNOWN;
  private long gpu = UNKNOWN;

  MemoryMeter(Surroundings surroundings) {
    this.surroundings = surroundings;
  }

  /** Makes the thread, which sleeps until `startSampling`, so that its birth is in no timing. */
  void prepareSampler() {
    sampler.setDaemon(true);
    sampler.start();
  }

  /** Without `prepareSampler`, this takes one sample and no more. */
  void startSampling() {
    sample();
    loading.countDown();
  }

  void stopSampling() throws InterruptedException {
    sampler.interrupt();
    sampler.join();
  }

  @Override
  public void run() {
    try {
      loading.await();
      while (true) {
        Thread.sleep(PERIOD_MS);
        sample();
      }
    } catch (InterruptedException stopped) {
      sample();
    }
  }

  /**
   * Takes a last sample, which has the GPU's memory too. That means walking every mapping, which stalls the
   * process's other threads, so it must come after all that is timed.
   */
  synchronized void finish(JSONObject reply) throws JSONException {
    String status = sample();
    long graphics = surroundings.graphicsBytes();
    long swapped = Math.max(0, bytes(status, "\nVmSwap:"));
    Mappings mappings = Mappings.read();
    if (mappings != null) {
      // Android reports GPU memory as what the mappings lack, so it is added to their sum. VmRSS would count it
      // twice, since Mali's driver adds its pages to that counter.
      gpu = Math.max(0, graphics - mappings.adreno);
      peak = Math.max(peak, mappings.resident + swapped + gpu);
      if (unreclaimable != UNKNOWN) {
        // An Adreno driver that is built with CONFIG_QCOM_KGSL_USE_SHMEM has its mapped pages in RssShmem too.
        long twice = Math.min(mappings.adreno, bytes(status, "\nRssShmem:"));
        unreclaimable = Math.max(unreclaimable, notFromFiles(status) + swapped + graphics - twice);
      }
    }
    report(reply);
  }

  synchronized void report(JSONObject reply) throws JSONException {
    if (peak == UNKNOWN) {
      return;
    }
    JSONArray counted = new JSONArray().put("resident");
    if (mostSwapped != UNKNOWN) {
      counted.put("swapped");
      reply.put("swapped_memory_bytes", mostSwapped - swappedAtStart);
    }
    if (gpu != UNKNOWN) {
      // A window always has buffers, so a phone that shows none shows no GPU memory at all.
      if (gpu > 0 || !surroundings.hasWindow()) {
        counted.put("gpu");
      }
      reply.put("gpu_memory_bytes", gpu);
    }
    if (unreclaimable != UNKNOWN) {
      reply.put("unreclaimable_memory_bytes", unreclaimable);
    }
    reply.put("peak_memory_bytes", Math.max(peak, unreclaimable)).put("memory_counted", counted);
  }

  /** Reads the kernel's counters, which takes no lock on the process's memory, and returns their text. */
  synchronized String sample() {
    String status;
    try (InputStream file = new FileInputStream("/proc/self/status")) {
      status = new String(buffer, 0, Math.max(0, file.read(buffer)), StandardCharsets.ISO_8859_1);
    } catch (IOException unreadable) {
      return "";
    }
    long swapped = bytes(status, "\nVmSwap:");
    if (swappedAtStart == UNKNOWN) {
      swappedAtStart = swapped; // An app is born with those of the zygote's pages that are in swap.
    }
    mostSwapped = Math.max(mostSwapped, swapped);
    peak = Math.max(peak, Math.max(bytes(status, "\nVmHWM:"), bytes(status, "\nVmRSS:") + Math.max(0, swapped)));
    long held = notFromFiles(status);
    if (held >= 0) {
      unreclaimable = Math.max(unreclaimable, held + Math.max(0, swapped));
    }
    return status;
  }

  /** Negative before Linux 4.5, which does not split resident memory. */
  private static long notFromFiles(String status) {
    return bytes(status, "\nRssAnon:") + bytes(status, "\nRssShmem:");
  }

  /** The kilobytes that follow `key`, in bytes. */
  private static long bytes(String text, String key) {
    int start = text.indexOf(key);
    int end = start < 0 ? -1 : text.indexOf(" kB", start);
    return end < 0 ? UNKNOWN : Long.parseLong(text.substring(start + key.length(), end).trim()) << 10;
  }

  /** Sums over /proc/self/smaps, in bytes. */
  private static final class Mappings {
    long resident;
    long adreno;

    /** Null if the kernel will not list them. */
    static Mappings read() {
      Mappings sums = new Mappings();
      try (BufferedReader lines =
          new BufferedReader(
              new InputStreamReader(new FileInputStream("/proc/self/smaps"), StandardCharsets.ISO_8859_1))) {
        boolean ofAdreno = false;
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
          // A mapping begins with its address in lowercase hex, and each of its fields with a capital.
          if (line.isEmpty() || !Character.isUpperCase(line.charAt(0))) {
            ofAdreno = line.contains(ADRENO);
          } else if (line.startsWith("Rss:")) {
            sums.resident += bytes(line, ":");
          } else if (ofAdreno && (line.startsWith("Private_Clean:") || line.startsWith("Private_Dirty:"))) {
            sums.adreno += bytes(line, ":");
          }
        }
      } catch (IOException unreadable) {
        return null;
      }
      return sums;
    }
  }
}
