package dev.pocketbench.app.core;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;

final class Texts {
  private static final int LARGEST_MB = 64;

  private Texts() {}

  /** Reads a stream of UTF-8 to its end, and closes it. */
  static String read(InputStream source) throws IOException {
    try (InputStream stream = source) {
      ByteArrayOutputStream all = new ByteArrayOutputStream();
      byte[] block = new byte[8192];
      for (int count = stream.read(block); count >= 0; count = stream.read(block)) {
        all.write(block, 0, count);
        if (all.size() > LARGEST_MB << 20) {
          throw new IOException("the file is larger than " + LARGEST_MB + " MB");
        }
      }
      return all.toString("UTF-8");
    }
  }
}
