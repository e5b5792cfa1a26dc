package dev.pocketbench.app;

import android.os.SystemClock;
import dev.pocketbench.app.core.Runner;
import dev.pocketbench.app.core.Surroundings;
import dev.pocketbench.app.engine.ExecuTorchEngine;
import java.io.File;
import java.io.IOException;
import java.util.zip.ZipFile;
import org.json.JSONException;
import org.json.JSONObject;

/** `ShellMain APK JOB REPLIES SCRATCH` does one job under `app_process`, with nothing installed. */
public final class ShellMain implements Runnable, Surroundings {
  private final String[] arguments;

  private ShellMain(String[] arguments) {
    this.arguments = arguments;
  }

  public static void main(String[] arguments) throws InterruptedException {
    Thread round = new Thread(null, new ShellMain(arguments), "round", Runner.STACK_BYTES);
    round.start();
    round.join();
    // After a failed round, calling threads may still be waiting.
    Runtime.getRuntime().halt(0);
  }

  @Override
  public void run() {
    try (ZipFile apk = new ZipFile(arguments[0])) {
      ExecuTorchEngine engine = new ExecuTorchEngine(new File(arguments[3]));
      new Runner(engine, this, apk.getInputStream(apk.getEntry("assets/pocketbench-build.json")))
          .answer(new File(arguments[1]), new File(arguments[2]));
    } catch (IOException | JSONException error) {
      System.err.println("Cannot write the reply: " + error);
    }
  }

  @Override
  public Long focusedAtNs() {
    return null;
  }

  @Override
  public long bootClockNs() {
    return SystemClock.elapsedRealtimeNanos();
  }

  @Override
  public int batteryCurrent() {
    return NO_CURRENT;
  }

  @Override
  public void describeBattery(JSONObject reading) {}

  @Override
  public void fixBrightness() {}

  @Override
  public void begin() {}

  @Override
  public long graphicsBytes() {
    return Graphics.bytes();
  }

  @Override
  public boolean hasWindow() {
    return false;
  }

  /** A shell process has no context to ask. The host reads the heat and the battery between rounds. */
  @Override
  public void describe(JSONObject environment) {}
}
