package android.os;

public class BatteryManager {
  public static String EXTRA_LEVEL;
  public static String EXTRA_PLUGGED;
  public static String EXTRA_PRESENT;
  public static String EXTRA_SCALE;
}
