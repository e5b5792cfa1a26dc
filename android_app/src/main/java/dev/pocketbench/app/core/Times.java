package dev.pocketbench.app.core;

import java.util.Arrays;
import org.json.JSONArray;

/** A list of nanoseconds that makes no garbage as it is filled. */
final class Times {
  private long[] values = new long[1024];
  private int size;

  void add(long value) {
    if (size == values.length) {
      values = Arrays.copyOf(values, size * 2);
    }
    values[size++] = value;
  }

  int size() {
    return size;
  }

  long first() {
    return values[0];
  }

  /** Each value, less `origin`. */
  JSONArray since(long origin) {
    JSONArray array = new JSONArray();
    for (int i = 0; i < size; i++) {
      array.put(values[i] - origin);
    }
    return array;
  }

  JSONArray toJson() {
    return since(0);
  }
}
