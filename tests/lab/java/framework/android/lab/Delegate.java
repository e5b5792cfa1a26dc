package android.lab;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** One delegated part of a .pte, read after ExecuTorch's program.fbs and qc_compiler_spec.fbs. */
public final class Delegate {
  public final String method;
  public final String id;

  /** From a QNN compile spec. */
  int backendType;

  int arch;
  boolean onlinePrepare;

  private Delegate(String method, String id) {
    this.method = method;
    this.id = id;
  }

  /** Empty for a file that is no program. */
  public static List<Delegate> of(String path) {
    List<Delegate> found = new ArrayList<>();
    try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
      long size = Math.min(file.length(), Integer.MAX_VALUE);
      ByteBuffer data = file.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, size).order(ByteOrder.LITTLE_ENDIAN);
      if (data.getInt(4) != 0x32315445) { // ET12
        return found;
      }
      for (int plan : tables(data, follow(data, 0), 1)) {
        for (int table : tables(data, plan, 7)) {
          Delegate delegate = new Delegate(text(data, plan, 0), text(data, table, 0));
          for (int spec : tables(data, table, 2)) {
            if (text(data, spec, 0).equals("qnn_compile_spec")) {
              int options = follow(data, child(data, spec, 1) + 4);
              delegate.arch = number(data, child(data, child(data, options, 0), 1), 0);
              delegate.backendType = number(data, child(data, options, 1), 0);
              delegate.onlinePrepare = field(data, options, 4) != 0 && data.get(field(data, options, 4)) != 0;
            }
          }
          found.add(delegate);
        }
      }
    } catch (IOException | IndexOutOfBoundsException notAProgram) {
      found.clear();
    }
    return found;
  }

  private static int follow(ByteBuffer data, int at) {
    return at + data.getInt(at);
  }

  /** Where a field is; 0 if it, or its table, is left out. */
  private static int field(ByteBuffer data, int table, int index) {
    if (table == 0) {
      return 0;
    }
    int vtable = table - data.getInt(table);
    int offset = 4 + 2 * index < data.getShort(vtable) ? data.getShort(vtable + 4 + 2 * index) : 0;
    return offset == 0 ? 0 : table + offset;
  }

  private static int child(ByteBuffer data, int table, int index) {
    return field(data, table, index) == 0 ? 0 : follow(data, field(data, table, index));
  }

  private static int number(ByteBuffer data, int table, int index) {
    return field(data, table, index) == 0 ? 0 : data.getInt(field(data, table, index));
  }

  private static String text(ByteBuffer data, int table, int index) {
    int at = child(data, table, index);
    byte[] bytes = new byte[at == 0 ? 0 : data.getInt(at)];
    data.get(at + 4, bytes);
    return new String(bytes, StandardCharsets.UTF_8);
  }

  private static int[] tables(ByteBuffer data, int table, int index) {
    int at = child(data, table, index);
    int[] found = new int[at == 0 ? 0 : data.getInt(at)];
    for (int i = 0; i < found.length; i++) {
      found[i] = follow(data, at + 4 + 4 * i);
    }
    return found;
  }
}
