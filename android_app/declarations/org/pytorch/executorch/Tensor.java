package org.pytorch.executorch;

public abstract class Tensor {
  public static native Tensor fromBlob(java.nio.ByteBuffer data, long[] shape);
  public static native Tensor fromBlob(java.nio.ShortBuffer data, long[] shape);
  public static native Tensor fromBlob(java.nio.IntBuffer data, long[] shape);
  public static native Tensor fromBlob(java.nio.LongBuffer data, long[] shape);
  public static native Tensor fromBlob(java.nio.FloatBuffer data, long[] shape);
  public static native Tensor fromBlob(java.nio.DoubleBuffer data, long[] shape);
  public static native Tensor fromBlobUnsigned(java.nio.ByteBuffer data, long[] shape);
  public native long[] shape();
  public native long numel();
  public abstract DType dtype();
  public native byte[] getDataAsByteArray();
  public native short[] getDataAsShortArray();
  public native int[] getDataAsIntArray();
  public native long[] getDataAsLongArray();
  public native float[] getDataAsFloatArray();
  public native double[] getDataAsDoubleArray();
  public native byte[] getDataAsUnsignedByteArray();
}
