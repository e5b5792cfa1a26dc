package dev.pocketbench.app.core;

import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** A job's idle and working windows, and the reply's phases on the boot clock. */
final class Windows {
  private static final long LEAST_SLEEP_NS = 10_000_000;

  private final Job job;
  private final Surroundings surroundings;
  private final JSONArray phases = new JSONArray();

  /** The boot clock less System.nanoTime. They part in deep sleep, which only the app's lit screen prevents. */
  private final long offsetNs;

  /** The most that the offset can have been, however long the thread paused between its two readings. */
  private final long mostOffsetNs;

  private Integer window;

  interface Work {
    /** Works until this moment of System.nanoTime has passed and it has `atLeast` samples, and notes its phases. */
    void until(long endNs, int atLeast, boolean prefillsOnly) throws JSONException;
  }

  Windows(Job job, Surroundings surroundings) {
    this.job = job;
    this.surroundings = surroundings;
    surroundings.bootClockNs(); // The first call loads classes, and must not come between the two readings.
    long beforeNs = System.nanoTime();
    long bootNs = surroundings.bootClockNs();
    offsetNs = bootNs - System.nanoTime();
    mostOffsetNs = bootNs - beforeNs;
  }

  /** Its times are System.nanoTime's. */
  void note(String name, long startNs, long endNs, long count) throws JSONException {
    phases.put(
        new JSONObject()
            .put("name", name)
            .put("window", window)
            .put("start_ns", startNs + offsetNs)
            .put("end_ns", endNs + offsetNs)
            .put("count", count));
  }

  /** Without `work`, every window is idle. */
  void run(JSONObject reply, Work work) throws JSONException, InterruptedException {
    if (job.windows.length() == 0) {
      return;
    }
    Gauge gauge = new Gauge(surroundings, job.gaugeEveryNs);
    if (job.gaugeEveryNs > 0) {
      gauge.start();
    }
    try {
      for (window = 0; window < job.windows.length(); window++) {
        JSONObject asked = job.windows.getJSONObject(window);
        String kind = asked.getString("kind");
        long durationNs = asked.getLong("duration_ns");
        long start = System.nanoTime();
        if (work == null || kind.equals("idle")) {
          TimeUnit.NANOSECONDS.sleep(durationNs);
          note("idle", start, System.nanoTime(), 0);
        } else {
          work.until(start + durationNs, asked.optInt("at_least"), kind.equals("prefill"));
        }
        if (surroundings.bootClockNs() - System.nanoTime() > mostOffsetNs + LEAST_SLEEP_NS) {
          throw new IllegalStateException("the phone fell asleep, which --runner app prevents");
        }
      }
    } finally {
      gauge.interrupt();
    }
    gauge.join();
    reply.put("phases", phases).put("gauge", gauge.readings);
  }
}
