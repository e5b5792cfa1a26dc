package android.content.pm;

import android.lab.Phone;

public class ApplicationInfo {
  public static final int FLAG_DEBUGGABLE = 2;

  public int flags = Phone.sensor("debuggable").equals("true") ? FLAG_DEBUGGABLE : 0;
}
