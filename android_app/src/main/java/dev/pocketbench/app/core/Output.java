package dev.pocketbench.app.core;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.zip.CRC32;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** One output of a call, as raw little-endian bytes. */
public final class Output {
  /** Named as NumPy names them. */
  private enum Dtype {
    float32,
    float64,
    float16,
    bfloat16,
    int64,
    int32,
    int16,
    int8,
    uint8,
    bool,
    none
  }

  private final Dtype dtype;
  private final long[] shape;
  private final byte[] bytes;

  public Output(String dtype, long[] shape, byte[] bytes) {
    this.dtype = Dtype.valueOf(dtype);
    this.shape = shape;
    this.bytes = bytes;
  }

  /** With a `folder`, this also writes each output there. */
  static JSONArray summaries(List<Output> outputs, File folder, String jobId) throws IOException, JSONException {
    JSONArray summaries = new JSONArray();
    for (Output output : outputs) {
      JSONObject summary = output.summary();
      if (folder != null && output.dtype != Dtype.none) {
        String name = jobId + ".output" + summaries.length() + ".bin";
        try (FileOutputStream stream = new FileOutputStream(new File(folder, name))) {
          stream.write(output.bytes);
        }
        summary.put("file", name);
      }
      summaries.put(summary);
    }
    return summaries;
  }

  private JSONObject summary() throws JSONException {
    long nonFinite = 0;
    long nan = 0;
    double sum = 0;
    ByteBuffer buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    while (buffer.hasRemaining()) {
      double size = Math.abs(next(buffer));
      if (size <= Double.MAX_VALUE) {
        sum += size;
      } else {
        nonFinite++;
        nan += Double.isNaN(size) ? 1 : 0;
      }
    }
    CRC32 crc = new CRC32();
    crc.update(bytes);
    JSONArray sizes = new JSONArray();
    for (long size : shape) {
      sizes.put(size);
    }
    return new JSONObject()
        .put("dtype", dtype.name())
        .put("shape", sizes)
        .put("crc32", crc.getValue())
        .put("non_finite", nonFinite)
        .put("nan", nan)
        .put("abs_sum", Math.min(sum, Double.MAX_VALUE));
  }

  /** An output with a new first dimension, for `put` to fill. */
  Output roomFor(int slices) {
    if (dtype == Dtype.none) {
      return this;
    }
    long[] joined = new long[shape.length + 1];
    joined[0] = slices;
    System.arraycopy(shape, 0, joined, 1, shape.length);
    return new Output(dtype.name(), joined, new byte[Math.multiplyExact(bytes.length, slices)]);
  }

  void put(int index, Output slice) {
    if (dtype != Dtype.none && !Arrays.equals(slice.shape, Arrays.copyOfRange(shape, 1, shape.length))) {
      throw new IllegalStateException("an output changed its shape between calls");
    }
    System.arraycopy(slice.bytes, 0, bytes, index * slice.bytes.length, slice.bytes.length);
  }

  float[] floats() {
    ByteBuffer buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    long count = 1;
    for (long size : shape) {
      count *= size;
    }
    float[] values = new float[(int) count];
    if (dtype == Dtype.float32) {
      buffer.asFloatBuffer().get(values);
    } else {
      for (int i = 0; i < values.length; i++) {
        values[i] = (float) next(buffer);
      }
    }
    return values;
  }

  private double next(ByteBuffer buffer) {
    switch (dtype) {
      case float32:
        return buffer.getFloat();
      case float64:
        return buffer.getDouble();
      case float16:
        short bits = buffer.getShort();
        return bits < 0 ? -halfMagnitude(bits) : halfMagnitude(bits);
      case bfloat16:
        return Float.intBitsToFloat(buffer.getShort() << 16);
      case int64:
        return buffer.getLong();
      case int32:
        return buffer.getInt();
      case int16:
        return buffer.getShort();
      case int8:
        return buffer.get();
      default:
        return buffer.get() & 0xFF;
    }
  }

  private static double halfMagnitude(short bits) {
    int exponent = bits >> 10 & 0x1F;
    int fraction = bits & 0x3FF;
    if (exponent == 0x1F) {
      return fraction == 0 ? Double.POSITIVE_INFINITY : Double.NaN;
    }
    return exponent == 0 ? Math.scalb(fraction, -24) : Math.scalb(fraction | 0x400, exponent - 25);
  }
}
