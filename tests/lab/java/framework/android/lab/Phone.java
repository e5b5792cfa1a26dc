package android.lab;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/** The virtual phone, as the stand-ins in an app's process see it: the files under /lab. */
public final class Phone {
  public static String app;
  static String user;

  /** Whether this is a process of the shell, which has no installed APK. */
  static boolean isShell;

  /** The path of the job that this process was started with, or null. */
  static String job;

  /** Where the app writes while a hook waits to see its reply before the host does. */
  private static File held;

  public static String sensor(String name) {
    return field(read("/lab/sensors"), name + "=");
  }

  public static String prop(String name) {
    String value = field(read("/lab/props"), "[" + name + "]: [");
    return value.substring(0, value.length() - 1);
  }

  /** The rest of the line that starts with `prefix`, or null. */
  static String field(String text, String prefix) {
    for (String line : text.split("\n")) {
      if (line.startsWith(prefix)) {
        return line.substring(prefix.length());
      }
    }
    return null;
  }

  public static int pid() {
    return Integer.parseInt(read("/proc/self/stat").split(" ")[0]);
  }

  /** A file of the APK, or null. A process of the shell has only the libraries on its library path. */
  public static InputStream packed(String name) throws IOException {
    if (isShell) {
      return new FileInputStream(new File(System.getProperty("java.library.path"), new File(name).getName()));
    }
    ZipFile apk = new ZipFile("/data/app/" + app + "/base.apk");
    ZipEntry entry = apk.getEntry(name);
    return entry == null ? null : apk.getInputStream(entry);
  }

  public static File replyFolder() {
    File folder = held != null ? held : sharedFolder();
    return folder.mkdirs() || folder.isDirectory() ? folder : null;
  }

  private static File sharedFolder() {
    return new File("/storage/emulated/" + user + "/Android/data/" + app + "/files");
  }

  static void holdReply() {
    if (new File("/lab/hooks/pull").exists()) {
      held = new File("/storage/emulated/" + user + "/Android/data/" + app + "/held");
    }
  }

  /** The app ends itself. */
  public static void end() {
    if (held != null && held.isDirectory()) {
      stage("pull", "/data/media/" + held.getPath().substring("/storage/emulated/".length()));
      File[] before = sharedFolder().listFiles();
      for (File file : before == null ? new File[0] : before) {
        file.delete();
      }
      held.renameTo(sharedFolder());
    }
    die("2 (SIGNALED)|0 (UNKNOWN)|9|null");
  }

  static void die(String exitRecord) {
    append("/lab/run/" + app + ".why", exitRecord + "\n");
    Runtime.getRuntime().halt(0);
  }

  public static void log(String level, String tag, String message) {
    String script =
        ". /system/lib/common; print -r -- \"$4\" | while IFS= read -r line; do record $1 $2 \"$3\" \"$line\"; done";
    ProcessBuilder shell = new ProcessBuilder("/system/bin/sh", "-c", script, "log", "" + pid(), level, tag, message);
    shell.environment().put("LAB_ITSELF", "1");
    try {
      shell.start().waitFor();
    } catch (IOException | InterruptedException error) {
      error.printStackTrace();
    }
  }

  /** Waits for the test's hooks, if it has any at this stage. */
  static void stage(String name, String detail) {
    if (new File("/lab/hooks/" + name).exists()) {
      request(name(), name + " " + app + " " + pid() + " " + detail);
    }
  }

  static String name() {
    return read("/lab/name").trim();
  }

  /** Asks the lab for something, and waits until it is done. */
  static void request(String who, String what) {
    File ticket = new File("/lab/shared/" + name() + "." + System.nanoTime());
    append(ticket.getPath(), "");
    append("/lab/shared/requests", ticket.getName() + " " + who + " " + what + "\n");
    while (ticket.exists()) {
      LockSupport.parkNanos(2_000_000);
    }
  }

  static String read(String path) {
    try (InputStream stream = new FileInputStream(path)) {
      return new String(stream.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static void append(String path, String text) {
    try (FileOutputStream stream = new FileOutputStream(path, true)) {
      stream.write(text.getBytes(StandardCharsets.UTF_8));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
