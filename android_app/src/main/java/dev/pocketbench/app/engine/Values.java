package dev.pocketbench.app.engine;

import dev.pocketbench.app.core.Job;
import dev.pocketbench.app.core.Output;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Locale;
import org.pytorch.executorch.EValue;
import org.pytorch.executorch.Tensor;

/** Between the protocol's raw bytes and the runtime's values. Every Android ABI is little-endian. */
final class Values {
  private static final long[] SCALAR = {};

  private Values() {}

  static EValue read(Job.Input input, int slice) throws IOException {
    switch (input.kind) {
      case "int":
        return EValue.from(input.value.longValue());
      case "double":
        return EValue.from(input.value.doubleValue());
      case "bool":
        return EValue.from(input.value.longValue() != 0);
      default:
        ByteBuffer data = input.read(slice);
        long[] shape = Arrays.copyOfRange(input.shape, slice == Job.Input.WHOLE ? 0 : 1, input.shape.length);
        return EValue.from(tensor(input.dtype, data, shape));
    }
  }

  private static Tensor tensor(String dtype, ByteBuffer data, long[] shape) {
    switch (dtype) {
      case "float32":
        return Tensor.fromBlob(data.asFloatBuffer(), shape);
      case "float64":
        return Tensor.fromBlob(data.asDoubleBuffer(), shape);
      case "float16":
        return Tensor.fromBlob(data.asShortBuffer(), shape);
      case "int64":
        return Tensor.fromBlob(data.asLongBuffer(), shape);
      case "int32":
        return Tensor.fromBlob(data.asIntBuffer(), shape);
      case "int8":
        return Tensor.fromBlob(data, shape);
      default:
        ExecuTorchEngine.refuseIf(!dtype.equals("uint8"), "cannot make a tensor of " + dtype);
        return Tensor.fromBlobUnsigned(data, shape);
    }
  }

  /** An output's memory belongs to the runtime, and the next call overwrites it. */
  static Output copy(EValue value) {
    if (value.isInt()) {
      return new Output("int64", SCALAR, buffer(1, 8).putLong(value.toInt()).array());
    }
    if (value.isDouble()) {
      return new Output("float64", SCALAR, buffer(1, 8).putDouble(value.toDouble()).array());
    }
    if (value.isBool()) {
      return new Output("bool", SCALAR, new byte[] {(byte) (value.toBool() ? 1 : 0)});
    }
    if (!value.isTensor()) {
      return new Output("none", SCALAR, new byte[0]);
    }
    Tensor tensor = value.toTensor();
    long[] shape = tensor.shape();
    ByteBuffer bytes;
    switch (tensor.dtype()) {
      case FLOAT:
        bytes = buffer(tensor.numel(), 4);
        bytes.asFloatBuffer().put(tensor.getDataAsFloatArray());
        return new Output("float32", shape, bytes.array());
      case DOUBLE:
        bytes = buffer(tensor.numel(), 8);
        bytes.asDoubleBuffer().put(tensor.getDataAsDoubleArray());
        return new Output("float64", shape, bytes.array());
      case HALF:
        bytes = buffer(tensor.numel(), 2);
        bytes.asShortBuffer().put(tensor.getDataAsShortArray());
        return new Output("float16", shape, bytes.array());
      case INT64:
        bytes = buffer(tensor.numel(), 8);
        bytes.asLongBuffer().put(tensor.getDataAsLongArray());
        return new Output("int64", shape, bytes.array());
      case INT32:
        bytes = buffer(tensor.numel(), 4);
        bytes.asIntBuffer().put(tensor.getDataAsIntArray());
        return new Output("int32", shape, bytes.array());
      case INT8:
        return new Output("int8", shape, tensor.getDataAsByteArray());
      case UINT8:
        return new Output("uint8", shape, tensor.getDataAsUnsignedByteArray());
      case BOOL:
      case INT16:
      case BFLOAT16:
        return new Output(tensor.dtype().name().toLowerCase(Locale.ROOT), shape, hiddenBytes(tensor));
      default:
        throw unreadable(tensor);
    }
  }

  /** For these dtypes the runtime keeps the bytes in a private field, and offers no getter. */
  private static byte[] hiddenBytes(Tensor tensor) {
    try {
      Field field = tensor.getClass().getDeclaredField("data");
      field.setAccessible(true);
      ByteBuffer data = (ByteBuffer) field.get(tensor);
      byte[] bytes = new byte[data.capacity()];
      ((Buffer) data).rewind();
      data.get(bytes);
      return bytes;
    } catch (ReflectiveOperationException | ClassCastException changed) {
      throw unreadable(tensor);
    }
  }

  private static RuntimeException unreadable(Tensor tensor) {
    return new UnsupportedOperationException(
        "ExecuTorch's Java API cannot read an output of " + tensor.dtype() + "; have the model return float32");
  }

  private static ByteBuffer buffer(long elements, int size) {
    return ByteBuffer.allocate(Math.toIntExact(elements * size)).order(ByteOrder.LITTLE_ENDIAN);
  }
}
