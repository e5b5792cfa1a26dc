package android.os;

import android.lab.Phone;

public final class PowerManager {
  public boolean isPowerSaveMode() {
    return Phone.sensor("power_saving").equals("true");
  }

  public int getCurrentThermalStatus() {
    if (Build.VERSION.SDK_INT < 29) {
      throw new NoSuchMethodError("No virtual method getCurrentThermalStatus()I");
    }
    return Phone.sensor("hal_ready").equals("true") ? Integer.parseInt(Phone.sensor("thermal_status")) : 0;
  }
}
