package dev.pocketbench.app;

import android.app.Activity;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.pm.ApplicationInfo;
import android.os.BatteryManager;
import android.os.Build;
import android.os.PowerManager;
import android.os.SystemClock;
import android.view.WindowManager;
import dev.pocketbench.app.core.Surroundings;
import org.json.JSONException;
import org.json.JSONObject;

/** What the framework says of the app's situation, at a round's start and at its end. */
final class PhoneState implements Surroundings {
  private static final float BRIGHTNESS = 0.2f;

  private final Activity context;
  private Long focusedAtNs;
  private boolean visible;
  private boolean alwaysVisible;
  private int thermalStatusAtStart;

  PhoneState(Activity context) {
    this.context = context;
  }

  synchronized void setVisible(boolean now) {
    visible = now;
    alwaysVisible &= now;
  }

  synchronized void noteFocus() {
    if (focusedAtNs == null) {
      focusedAtNs = System.nanoTime();
    }
  }

  @Override
  public synchronized Long focusedAtNs() {
    return focusedAtNs;
  }

  @Override
  public void fixBrightness() {
    context.runOnUiThread(new Dimming(context));
  }

  @Override
  public synchronized void begin() {
    alwaysVisible = visible;
    thermalStatusAtStart = thermalStatus();
  }

  @Override
  public synchronized void describe(JSONObject environment) throws JSONException {
    environment.put("in_front", alwaysVisible);
    environment.put("debuggable", (context.getApplicationInfo().flags & ApplicationInfo.FLAG_DEBUGGABLE) != 0);
    environment.put("power_saving", power().isPowerSaveMode());
    int thermalStatus = Math.max(thermalStatusAtStart, thermalStatus());
    if (thermalStatus >= 0) {
      environment.put("thermal_status", thermalStatus);
    }
    Intent battery = context.registerReceiver(null, new IntentFilter(Intent.ACTION_BATTERY_CHANGED));
    if (battery != null && battery.getBooleanExtra(BatteryManager.EXTRA_PRESENT, true)) {
      int level = battery.getIntExtra(BatteryManager.EXTRA_LEVEL, -1);
      int scale = battery.getIntExtra(BatteryManager.EXTRA_SCALE, -1);
      if (level >= 0 && scale > 0) {
        environment.put("battery_percent", 100.0 * level / scale);
      }
      environment.put("charging", battery.getIntExtra(BatteryManager.EXTRA_PLUGGED, 0) != 0);
    }
  }

  @Override
  public long bootClockNs() {
    return SystemClock.elapsedRealtimeNanos();
  }

  @Override
  public int batteryCurrent() {
    BatteryManager battery = (BatteryManager) context.getSystemService(Context.BATTERY_SERVICE);
    return battery == null ? NO_CURRENT : battery.getIntProperty(BatteryManager.BATTERY_PROPERTY_CURRENT_NOW);
  }

  @Override
  public void describeBattery(JSONObject reading) throws JSONException {
    Intent battery = context.registerReceiver(null, new IntentFilter(Intent.ACTION_BATTERY_CHANGED));
    if (battery != null) {
      reading.put("voltage", battery.getIntExtra(BatteryManager.EXTRA_VOLTAGE, 0));
      reading.put("plugged", battery.getIntExtra(BatteryManager.EXTRA_PLUGGED, 0) != 0);
    }
  }

  @Override
  public long graphicsBytes() {
    return Graphics.bytes();
  }

  @Override
  public boolean hasWindow() {
    return true;
  }

  /** Negative before Android 10, which has none. */
  private int thermalStatus() {
    return Build.VERSION.SDK_INT >= 29 ? power().getCurrentThermalStatus() : -1;
  }

  private PowerManager power() {
    return (PowerManager) context.getSystemService(Context.POWER_SERVICE);
  }

  private static final class Dimming implements Runnable {
    private final Activity activity;

    Dimming(Activity activity) {
      this.activity = activity;
    }

    @Override
    public void run() {
      WindowManager.LayoutParams attributes = activity.getWindow().getAttributes();
      attributes.screenBrightness = BRIGHTNESS;
      activity.getWindow().setAttributes(attributes);
    }
  }
}
