package android.content;

import java.util.HashMap;
import java.util.Map;

public class Intent {
  public static final String ACTION_BATTERY_CHANGED = "android.intent.action.BATTERY_CHANGED";

  private final Map<String, String> extras = new HashMap<>();

  public Intent putExtra(String name, String value) {
    extras.put(name, value);
    return this;
  }

  public String getStringExtra(String name) {
    return extras.get(name);
  }

  public int getIntExtra(String name, int absent) {
    return extras.containsKey(name) ? Integer.parseInt(extras.get(name)) : absent;
  }

  public boolean getBooleanExtra(String name, boolean absent) {
    return extras.containsKey(name) ? Boolean.parseBoolean(extras.get(name)) : absent;
  }
}
