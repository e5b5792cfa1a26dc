package dev.pocketbench.app.core;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.List;

/** Reduces a vocabulary's logits to the few numbers that the host needs. */
final class Logits {
  private static final int STEPS = 64;

  /** A logit this far below the largest adds under 1e-17 to the sum. */
  private static final int DEPTH = 40;

  /** exp(-i / STEPS). Math.exp is a native call on Android, and one for each token would rival the model's time. */
  private static final double[] EXP = new double[DEPTH * STEPS + 1];

  static {
    for (int i = 0; i < EXP.length; i++) {
      EXP[i] = Math.exp(-i / (double) STEPS);
    }
  }

  private Logits() {}

  /** Their log-sum-exp and argmax, and their values at `ids`. */
  static List<Output> reduce(float[] logits, IntBuffer ids) {
    int best = 0;
    for (int i = 1; i < logits.length; i++) {
      if (logits[i] > logits[best]) {
        best = i;
      }
    }
    double largest = logits[best];
    double sum = 0;
    for (float logit : logits) {
      double below = largest - logit;
      if (!(below > DEPTH)) { // NaN goes this way, and so reaches the sum.
        int step = (int) (below * STEPS + 0.5);
        double rest = step / (double) STEPS - below;
        sum += EXP[step] * (1 + rest * (1 + rest * (0.5 + rest / 6)));
      }
    }
    ByteBuffer summary = buffer(16).putDouble(largest + Math.log(sum)).putDouble(best);
    ByteBuffer values = buffer(4 * ids.capacity());
    while (ids.hasRemaining()) {
      values.putFloat(logits[ids.get()]);
    }
    return Arrays.asList(
        new Output("float64", new long[] {2}, summary.array()),
        new Output("float32", new long[] {ids.capacity()}, values.array()));
  }

  private static ByteBuffer buffer(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
  }
}
