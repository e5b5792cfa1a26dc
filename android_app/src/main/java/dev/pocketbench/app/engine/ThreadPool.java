package dev.pocketbench.app.engine;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import org.pytorch.executorch.ExecutorchRuntimeException;
import org.pytorch.executorch.Module;

/** The runtime's one pool of threads. Java can size it only by opening a program, so this opens an empty one. */
final class ThreadPool {
  private final File program;

  ThreadPool(File scratch) {
    program = new File(scratch, "empty.pte");
  }

  /** 0 asks for the runtime's default. False if this runtime will not open the program. */
  boolean resize(int threads) throws IOException {
    try (FileOutputStream stream = new FileOutputStream(program)) {
      stream.write(emptyProgram());
    }
    try {
      Module.load(program.getPath(), Module.LOAD_MODE_FILE, threads).destroy();
      return true;
    } catch (ExecutorchRuntimeException refused) {
      return false;
    }
  }

  /** A flatbuffer of the schema's `Program`, with no methods and no constants. */
  private static byte[] emptyProgram() {
    ByteBuffer bytes = ByteBuffer.allocate(128).order(ByteOrder.LITTLE_ENDIAN);
    bytes.putInt(24).put("ET12".getBytes(StandardCharsets.US_ASCII));
    putVtable(bytes, 12, 0, 4, 0, 0, 0, 8);
    bytes.putInt(16).putInt(8).putInt(16); // Program: its vtable, execution_plan, constant_segment.
    bytes.putInt(0); // execution_plan is empty.
    putVtable(bytes, 8, 0, 4);
    bytes.putInt(8).putInt(8); // constant_segment: its vtable, offsets.
    bytes.putInt(0).putInt(1).putLong(0); // After padding, the one offset that stands for no constants.
    return bytes.array();
  }

  private static void putVtable(ByteBuffer bytes, int tableSize, int... fields) {
    bytes.putShort((short) (4 + 2 * fields.length)).putShort((short) tableSize);
    for (int field : fields) {
      bytes.putShort((short) field);
    }
  }
}
