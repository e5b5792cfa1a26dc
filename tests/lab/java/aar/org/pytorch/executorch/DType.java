package org.pytorch.executorch;

public enum DType {
  UINT8,
  INT8,
  INT16,
  INT32,
  INT64,
  HALF,
  FLOAT,
  DOUBLE,
  BOOL,
  BFLOAT16;

  private static final String[] NAMES = {
    "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool", "bfloat16"
  };

  String wireName() {
    return NAMES[ordinal()];
  }

  static DType named(String name) {
    for (DType dtype : values()) {
      if (dtype.wireName().equals(name)) {
        return dtype;
      }
    }
    throw new ExecutorchRuntimeException(0x12, "scalar type " + name + " is not supported on java side");
  }
}
