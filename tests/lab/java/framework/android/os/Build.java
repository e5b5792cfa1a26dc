package android.os;

import android.lab.Phone;

public class Build {
  public static class VERSION {
    public static final int SDK_INT = Integer.parseInt(Phone.prop("ro.build.version.sdk"));
  }
}
