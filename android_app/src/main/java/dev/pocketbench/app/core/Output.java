package dev.pocketbench.app.core;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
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

  JSONObject summary() throws JSONException {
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

  boolean hasData() {
    return dtype != Dtype.none;
  }

  void save(File file) throws IOException {
    try (FileOutputStream stream = new FileOutputStream(file)) {
      stream.write(bytes);
    }
  }

  private double next(ByteBuffer buffer) {
    switch (dtype) {
      case float32:
        return buffer.getFloat();
      case float64:
        return buffer.getDouble();
      case float16:
        return halfMagnitude(buffer.getShort());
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
