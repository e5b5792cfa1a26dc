package android.content;

public class Intent {
  public static String ACTION_BATTERY_CHANGED;
  public native String getStringExtra(String name);
  public native int getIntExtra(String name, int absent);
  public native boolean getBooleanExtra(String name, boolean absent);
}
