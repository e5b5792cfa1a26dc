package org.pytorch.executorch;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

public class Tensor {
  private final ByteBuffer data;
  private final long[] shape;
  private final DType dtype;

  Tensor(ByteBuffer data, long[] shape, DType dtype) {
    this.data = data;
    this.shape = shape.clone();
    this.dtype = dtype;
  }

  public static Tensor fromBlob(ByteBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.INT8, 1);
    tensor.bytes().put(values.duplicate());
    return tensor;
  }

  public static Tensor fromBlobUnsigned(ByteBuffer values, long[] shape) {
    return new Tensor(fromBlob(values, shape).data, shape, DType.UINT8);
  }

  public static Tensor fromBlob(FloatBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.FLOAT, 4);
    tensor.bytes().asFloatBuffer().put(values.duplicate());
    return tensor;
  }

  public static Tensor fromBlob(DoubleBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.DOUBLE, 8);
    tensor.bytes().asDoubleBuffer().put(values.duplicate());
    return tensor;
  }

  public static Tensor fromBlob(ShortBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.HALF, 2);
    tensor.bytes().asShortBuffer().put(values.duplicate());
    return tensor;
  }

  public static Tensor fromBlob(LongBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.INT64, 8);
    tensor.bytes().asLongBuffer().put(values.duplicate());
    return tensor;
  }

  public static Tensor fromBlob(IntBuffer values, long[] shape) {
    Tensor tensor = blank(values, shape, DType.INT32, 4);
    tensor.bytes().asIntBuffer().put(values.duplicate());
    return tensor;
  }

  private static Tensor blank(Buffer values, long[] shape, DType dtype, int elementBytes) {
    Tensor tensor = new Tensor(ByteBuffer.allocate(values.capacity() * elementBytes), shape, dtype);
    if (!values.isDirect() || values.capacity() != tensor.numel()) {
      throw new IllegalArgumentException("The buffer must be direct, and hold " + tensor.numel() + " elements");
    }
    return tensor;
  }

  public final long[] shape() {
    return shape.clone();
  }

  public final long numel() {
    long count = 1;
    for (long size : shape) {
      count *= size;
    }
    return count;
  }

  public DType dtype() {
    return dtype;
  }

  public byte[] getDataAsByteArray() {
    return copy(DType.INT8);
  }

  public byte[] getDataAsUnsignedByteArray() {
    return copy(DType.UINT8);
  }

  public float[] getDataAsFloatArray() {
    float[] values = new float[(int) numel()];
    bytesOf(DType.FLOAT).asFloatBuffer().get(values);
    return values;
  }

  public double[] getDataAsDoubleArray() {
    double[] values = new double[(int) numel()];
    bytesOf(DType.DOUBLE).asDoubleBuffer().get(values);
    return values;
  }

  public short[] getDataAsShortArray() {
    short[] values = new short[(int) numel()];
    bytesOf(DType.HALF).asShortBuffer().get(values);
    return values;
  }

  public long[] getDataAsLongArray() {
    long[] values = new long[(int) numel()];
    bytesOf(DType.INT64).asLongBuffer().get(values);
    return values;
  }

  public int[] getDataAsIntArray() {
    int[] values = new int[(int) numel()];
    bytesOf(DType.INT32).asIntBuffer().get(values);
    return values;
  }

  private byte[] copy(DType wanted) {
    byte[] values = new byte[(int) numel()];
    bytesOf(wanted).get(values);
    return values;
  }

  private ByteBuffer bytesOf(DType wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("A tensor of " + dtype + " cannot return its data as " + wanted);
    }
    return bytes();
  }

  ByteBuffer bytes() {
    return data.duplicate().clear().order(ByteOrder.LITTLE_ENDIAN);
  }
}
