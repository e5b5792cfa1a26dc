package android.os;

public class BatteryManager {
  public static String EXTRA_LEVEL;
  public static String EXTRA_PLUGGED;
  public static String EXTRA_PRESENT;
  public static String EXTRA_SCALE;
  public static String EXTRA_VOLTAGE;
  public static int BATTERY_PROPERTY_CURRENT_NOW;
  public native int getIntProperty(int id);
}
