package android.os;

import android.lab.Power;

public class BatteryManager {
  public static final String EXTRA_LEVEL = "level";
  public static final String EXTRA_PLUGGED = "plugged";
  public static final String EXTRA_PRESENT = "present";
  public static final String EXTRA_SCALE = "scale";
  public static final String EXTRA_VOLTAGE = "voltage";
  public static final int BATTERY_PROPERTY_CURRENT_NOW = 2;

  public int getIntProperty(int id) {
    Integer current = id == BATTERY_PROPERTY_CURRENT_NOW ? Power.gauge() : null;
    return current == null ? Integer.MIN_VALUE : current;
  }
}
