package org.pytorch.executorch;

public class ExecutorchRuntimeException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final int errorCode;

  public ExecutorchRuntimeException(int errorCode, String details) {
    super("[ExecuTorch Error 0x" + Integer.toHexString(errorCode) + "] " + details);
    this.errorCode = errorCode;
  }

  public final int getErrorCode() {
    return errorCode;
  }
}
