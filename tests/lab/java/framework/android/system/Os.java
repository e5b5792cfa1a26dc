package android.system;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A JVM cannot change its environment, so the stand-ins of native code ask this class for a variable. */
public final class Os {
  private static final Map<String, String> SET = new ConcurrentHashMap<>();

  public static void setenv(String name, String value, boolean overwrite) throws ErrnoException {
    if (overwrite || getenv(name) == null) {
      SET.put(name, value);
    }
  }

  public static String getenv(String name) {
    return SET.getOrDefault(name, System.getenv(name));
  }
}
