package org.pytorch.executorch;

import android.lab.Library;

public class ExecutorchRuntimeException extends RuntimeException {
  private static final long serialVersionUID = 1;
  private static final String LOG_FOLLOWS = " | nativeLog=";
  private static final int LOG_CHARS = 2048;

  private final int errorCode;

  public ExecutorchRuntimeException(int errorCode, String details) {
    super("[ExecuTorch Error 0x" + Integer.toHexString(errorCode) + "] " + withEarlierLog(details));
    this.errorCode = errorCode;
  }

  public final int getErrorCode() {
    return errorCode;
  }

  /** Trap: the log is the end of all that the process has logged, on one line, so the cause comes last. */
  private static String withEarlierLog(String details) {
    int marker = details.indexOf(LOG_FOLLOWS);
    if (marker < 0) {
      return details;
    }
    int start = marker + LOG_FOLLOWS.length();
    String log = (Library.earlierLog() + " " + details.substring(start)).replaceAll("\\s+", " ").trim();
    return details.substring(0, start) + log.substring(Math.max(0, log.length() - LOG_CHARS));
  }
}
