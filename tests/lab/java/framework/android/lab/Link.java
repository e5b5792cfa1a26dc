package android.lab;

import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import org.json.JSONException;
import org.json.JSONObject;

/** One connection to the real runtime. tests/lab/native/__init__.py describes the frames. */
public final class Link {
  private static final String ADDRESS = "/lab/shared/native.sock";

  /** The raw bytes of the last answer. */
  public ByteBuffer data;

  private SocketChannel channel;
  private long occupied;

  Link() {
    if (!new File(ADDRESS).exists()) {
      Phone.request("lab", "native");
    }
    try {
      channel = SocketChannel.open(UnixDomainSocketAddress.of(ADDRESS));
    } catch (IOException error) {
      throw new UnsatisfiedLinkError("the lab's native server is not there: " + error);
    }
    ask(message("hello", "root", Phone.read("/lab/root").trim()));
  }

  /** `fields` are keys and values in turn. */
  public static JSONObject message(String op, Object... fields) {
    return with(object(fields), "op", op);
  }

  public static JSONObject object(Object... fields) {
    JSONObject object = new JSONObject();
    for (int i = 0; i < fields.length; i += 2) {
      with(object, (String) fields[i], fields[i + 1]);
    }
    return object;
  }

  private static JSONObject with(JSONObject object, String key, Object value) {
    try {
      return object.put(key, value);
    } catch (JSONException error) {
      throw new IllegalArgumentException(error);
    }
  }

  public JSONObject ask(JSONObject request, ByteBuffer... raw) {
    byte[] text = request.toString().getBytes(StandardCharsets.UTF_8);
    int size = 0;
    for (ByteBuffer part : raw) {
      size += part.remaining();
    }
    try {
      write(ByteBuffer.allocate(text.length + 8).putInt(text.length).put(text).putInt(size).flip());
      for (ByteBuffer part : raw) {
        write(part);
      }
      JSONObject answer = new JSONObject(new String(read(read(4).getInt()).array(), StandardCharsets.UTF_8));
      data = read(read(4).getInt()).order(ByteOrder.LITTLE_ENDIAN);
      return answer;
    } catch (IOException | JSONException error) {
      throw Library.abort("the runtime aborted in " + request.optString("op"));
    }
  }

  /** Gives this process the memory that the runtime's has gained. */
  public void mirrorMemory() {
    long resident = ask(message("memory")).optLong("resident_bytes");
    Library.occupy(resident - occupied);
    occupied = Math.max(occupied, resident);
  }

  public void close() {
    try {
      channel.close();
    } catch (IOException error) {
      throw new IllegalStateException(error);
    }
  }

  private void write(ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      channel.write(bytes);
    }
  }

  private ByteBuffer read(int size) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(size);
    while (bytes.hasRemaining()) {
      if (channel.read(bytes) < 0) {
        throw new EOFException();
      }
    }
    return bytes.flip();
  }
}
