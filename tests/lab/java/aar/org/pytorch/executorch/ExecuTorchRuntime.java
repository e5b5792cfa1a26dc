package org.pytorch.executorch;

import java.io.File;
import android.lab.Library;
import org.json.JSONObject;

public final class ExecuTorchRuntime {
  public static String[] getRegisteredBackends() {
    return Library.backends();
  }

  public static void validateFilePath(String path, String description) {
    File file = new File(path);
    String fault = !file.exists() ? "does not exist" : !file.isFile() ? "is not a file" : "is not readable";
    if (!file.isFile() || !file.canRead()) {
      throw new IllegalArgumentException("Cannot load " + description + ": path " + fault + ": " + path);
    }
  }

  /** The lab's own: turns the server's refusal into the AAR's exception. */
  public static JSONObject checked(JSONObject answer, String doing) {
    if (!answer.optBoolean("ok", true)) {
      throw new ExecutorchRuntimeException(answer.optInt("code"), doing + " | nativeLog=" + answer.opt("message"));
    }
    return answer;
  }
}
