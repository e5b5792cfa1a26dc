package android.lab;

import android.app.Activity;
import android.content.ContentProvider;
import android.content.Intent;
import android.net.Uri;
import android.os.Bundle;
import java.io.FileNotFoundException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Arrays;

/**
 * An app's process: `PACKAGE USER ACTIVITY [KEY VALUE]...`, or `PACKAGE USER --read URI`. With
 * `NAME USER --main CLASS ARGUMENT...`, it is `app_process`.
 */
public final class Zygote implements Thread.UncaughtExceptionHandler {
  public static void main(String[] arguments) throws Exception {
    Phone.app = arguments[0];
    Phone.user = arguments[1];
    if (arguments[2].equals("--read")) {
      read(Uri.parse(arguments[3]));
      return;
    }
    Thread.setDefaultUncaughtExceptionHandler(new Zygote());
    if (arguments[2].equals("--main")) {
      Phone.isShell = true;
      Phone.job = arguments.length > 5 ? arguments[5] : null;
      Object rest = Arrays.copyOfRange(arguments, 4, arguments.length);
      Class.forName(arguments[3]).getMethod("main", String[].class).invoke(null, rest);
      return;
    }
    Phone.holdReply();
    Memory.refresh();
    Intent intent = new Intent();
    for (int i = 3; i + 1 < arguments.length; i += 2) {
      intent.putExtra(arguments[i], arguments[i + 1]);
    }
    Phone.job = intent.getStringExtra("job");
    Bundle saved = intent.getBooleanExtra("lab-restored", false) ? new Bundle() : null;
    Activity activity = (Activity) make(arguments[2]);
    activity.launch(intent, saved, Phone.sensor("in_front").equals("true"));
    if (saved != null && activity.isFinishing()) {
      Phone.end(); // A phone would keep the idle process for a while.
    }
    Thread.currentThread().join(); // The main thread's loop never ends.
  }

  private static void read(Uri uri) throws Exception {
    ContentProvider provider = (ContentProvider) make("dev.pocketbench.app.ReplyProvider");
    provider.onCreate();
    try {
      provider.openFile(uri, "r").stream.transferTo(System.out);
      System.out.flush();
    } catch (FileNotFoundException error) {
      System.err.println("Error while accessing provider:" + Phone.app + ".replies\n" + error);
    }
  }

  private static Object make(String name) throws ReflectiveOperationException {
    return Class.forName(name).getConstructor().newInstance();
  }

  @Override
  public void uncaughtException(Thread thread, Throwable error) {
    StringWriter trace = new StringWriter();
    error.printStackTrace(new PrintWriter(trace));
    String head = "FATAL EXCEPTION: " + thread.getName() + "\nProcess: " + Phone.app + ", PID: " + Phone.pid();
    Phone.log("E", "AndroidRuntime", head + "\n" + trace);
    Phone.die("4 (APP CRASH(EXCEPTION))|0 (UNKNOWN)|0|crash");
  }
}
