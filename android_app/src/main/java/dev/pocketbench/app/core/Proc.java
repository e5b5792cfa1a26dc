package dev.pocketbench.app.core;

import java.io.FileInputStream;
import java.io.IOException;
import org.json.JSONException;
import org.json.JSONObject;

/** What the kernel says of this process. Whatever it will not say is null. */
final class Proc {
  private Proc() {}

  static void describe(JSONObject environment) throws JSONException {
    environment.put("cpuset", read("cpuset"));
    environment.put("cpus_allowed", status("Cpus_allowed_list"));
  }

  static Long residentBytes() {
    return bytes(status("VmRSS"));
  }

  static Long majorFaults() {
    String stat = read("stat");
    // The twelfth field. The second, in parentheses, is a name that may hold spaces.
    return stat == null ? null : Long.valueOf(stat.substring(stat.lastIndexOf(')') + 2).split(" ")[9]);
  }

  static Long growth(Long before, Long after) {
    return before == null || after == null ? null : Long.valueOf(after - before);
  }

  private static Long bytes(String kilobytes) {
    return kilobytes == null ? null : Long.valueOf(Long.parseLong(kilobytes.split(" ")[0]) << 10);
  }

  private static String status(String key) {
    String status = read("status");
    for (String line : status == null ? new String[0] : status.split("\n")) {
      if (line.startsWith(key + ":")) {
        return line.substring(key.length() + 1).trim();
      }
    }
    return null;
  }

  private static String read(String name) {
    try {
      return Texts.read(new FileInputStream("/proc/self/" + name)).trim();
    } catch (IOException unreadable) {
      return null;
    }
  }
}
