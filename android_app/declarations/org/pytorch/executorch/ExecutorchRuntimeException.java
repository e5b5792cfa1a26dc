package org.pytorch.executorch;

public class ExecutorchRuntimeException extends RuntimeException {
  public native int getErrorCode();
}
