package org.pytorch.executorch;

import java.nio.ByteBuffer;
import android.lab.Link;
import org.json.JSONArray;
import org.json.JSONObject;

public final class EValue {
  private final Object value;

  private EValue(Object value) {
    this.value = value;
  }

  public static EValue from(Tensor value) {
    return new EValue(value);
  }

  public static EValue from(long value) {
    return new EValue(value);
  }

  public static EValue from(double value) {
    return new EValue(value);
  }

  public static EValue from(boolean value) {
    return new EValue(value);
  }

  public boolean isTensor() {
    return value instanceof Tensor;
  }

  public boolean isInt() {
    return value instanceof Long;
  }

  public boolean isDouble() {
    return value instanceof Double;
  }

  public boolean isBool() {
    return value instanceof Boolean;
  }

  public Tensor toTensor() {
    return (Tensor) value;
  }

  public long toInt() {
    return (Long) value;
  }

  public double toDouble() {
    return (Double) value;
  }

  public boolean toBool() {
    return (Boolean) value;
  }

  JSONObject describe() {
    if (!isTensor()) {
      return Link.object("kind", isInt() ? "int" : isDouble() ? "double" : "bool", "value", value);
    }
    JSONArray shape = new JSONArray();
    for (long size : toTensor().shape()) {
      shape.put(size);
    }
    String dtype = toTensor().dtype().wireName();
    return Link.object("kind", "tensor", "dtype", dtype, "shape", shape, "nbytes", toTensor().bytes().capacity());
  }

  /** Takes a tensor's bytes from the front of `data`. */
  static EValue read(JSONObject described, ByteBuffer data) {
    switch (described.optString("kind")) {
      case "int":
        return from(described.optLong("value"));
      case "double":
        return from(described.optDouble("value"));
      case "bool":
        return from(described.optBoolean("value"));
      case "tensor":
        JSONArray sizes = described.optJSONArray("shape");
        long[] shape = new long[sizes.length()];
        for (int i = 0; i < shape.length; i++) {
          shape[i] = sizes.optLong(i);
        }
        ByteBuffer own = data.slice(data.position(), described.optInt("nbytes"));
        data.position(data.position() + own.capacity());
        return from(new Tensor(own, shape, DType.named(described.optString("dtype"))));
      default:
        return new EValue(null);
    }
  }
}
