package android.util;

import android.lab.Phone;

public final class Log {
  public static int e(String tag, String message) {
    Phone.log("E", tag, message);
    return message.length();
  }
}
