package android.content;

public abstract class Context {
  public static String BATTERY_SERVICE;
  public static String POWER_SERVICE;
  public native java.io.File getExternalFilesDir(String type);
  public native java.io.File getCacheDir();
  public native android.content.res.AssetManager getAssets();
  public native android.content.pm.ApplicationInfo getApplicationInfo();
  public native Object getSystemService(String name);
  public native Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter);
}
