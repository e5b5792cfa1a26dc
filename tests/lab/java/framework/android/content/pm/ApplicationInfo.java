package android.content.pm;

import android.lab.Phone;

public class ApplicationInfo {
  public static final int FLAG_DEBUGGABLE = 2;

  public String nativeLibraryDir = "/data/app/" + Phone.app + "/lib/arm64";
  public int flags = Phone.sensor("debuggable").equals("true") ? FLAG_DEBUGGABLE : 0;
}
