package dev.pocketbench.app.core;

import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** Reads the battery's current until it is interrupted, and keeps the first reading and each change. */
final class Gauge extends Thread {
  final JSONArray readings = new JSONArray();

  private final Surroundings surroundings;
  private final long everyNs;

  Gauge(Surroundings surroundings, long everyNs) {
    super("gauge");
    this.surroundings = surroundings;
    this.everyNs = everyNs;
  }

  @Override
  public void run() {
    try {
      int last = Surroundings.NO_CURRENT;
      while (true) {
        int current = surroundings.batteryCurrent();
        if (current != last && current != Surroundings.NO_CURRENT) {
          JSONObject reading =
              new JSONObject().put("time_ns", surroundings.bootClockNs()).put("current", current);
          surroundings.describeBattery(reading);
          readings.put(reading);
          last = current;
        }
        TimeUnit.NANOSECONDS.sleep(everyNs);
      }
    } catch (InterruptedException | JSONException | RuntimeException ended) {
      // If this came early, the host finds windows with no reading, and gives no figure.
    }
  }
}
