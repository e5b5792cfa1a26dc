package android.content;

import android.content.pm.ApplicationInfo;
import android.content.res.AssetManager;
import android.os.BatteryManager;
import android.os.PowerManager;
import java.io.File;
import android.lab.Phone;

public class Context {
  public static final String BATTERY_SERVICE = "batterymanager";
  public static final String POWER_SERVICE = "power";

  public File getExternalFilesDir(String type) {
    return Phone.replyFolder();
  }

  public File getCacheDir() {
    File folder = new File("/data/data/" + Phone.app + "/cache");
    folder.mkdirs();
    return folder;
  }

  public AssetManager getAssets() {
    return new AssetManager();
  }

  public ApplicationInfo getApplicationInfo() {
    return new ApplicationInfo();
  }

  public Object getSystemService(String name) {
    if (name.equals(BATTERY_SERVICE)) {
      return new BatteryManager();
    }
    return name.equals(POWER_SERVICE) ? new PowerManager() : null;
  }

  public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
    return new Intent()
        .putExtra(BatteryManager.EXTRA_LEVEL, Phone.sensor("battery_percent"))
        .putExtra(BatteryManager.EXTRA_SCALE, "100")
        .putExtra(BatteryManager.EXTRA_VOLTAGE, "4318")
        .putExtra(BatteryManager.EXTRA_PLUGGED, Phone.sensor("charging").equals("true") ? "2" : "0");
  }
}
