package org.pytorch.executorch;

public class EValue {
  public static native EValue from(Tensor value);
  public static native EValue from(boolean value);
  public static native EValue from(long value);
  public static native EValue from(double value);
  public native boolean isTensor();
  public native boolean isBool();
  public native boolean isInt();
  public native boolean isDouble();
  public native Tensor toTensor();
  public native boolean toBool();
  public native long toInt();
  public native double toDouble();
}
