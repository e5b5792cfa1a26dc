package android.lab;

import android.content.pm.ApplicationInfo;
import android.system.Os;
import java.io.File;

/**
 * The start of Qualcomm's delegate, in the order of QnnBackendUnifiedRegistry.cpp: the library, the device, the
 * context. The delegate's own lines are those of its source. Those of Qualcomm's closed libraries, which begin with
 * QnnDsp, are as users have posted them to ExecuTorch's tracker.
 */
public final class Npu {
  private static final String TAG = "[Qnn ExecuTorch]";
  private static final int GPU = 1;

  /** Null if it started. Otherwise what ExecuTorch's own log says, which never holds the cause. */
  public static String start(Delegate delegate) {
    String library = delegate.backendType == GPU ? "libQnnGpu.so" : "libQnnHtp.so";
    if (!Library.has(library)) {
      log("E", "Cannot Open QNN library " + library + ", with error: " + notFound(library));
      return "Fail to load Qnn library";
    }
    if (delegate.backendType == GPU) {
      return null;
    }
    if (!reachesDevice()) {
      return "Fail to configure Qnn device";
    }
    if (!delegate.onlinePrepare && delegate.arch > Integer.parseInt(Phone.sensor("npu_arch"))) {
      log("E", "QnnDsp <E> Request feature arch with value " + delegate.arch + " unsupported");
      log("E", "Can't create context from binary. Error 5005.");
      return "Fail to configure Qnn context";
    }
    return null;
  }

  private static boolean reachesDevice() {
    String arch = Phone.sensor("npu_arch");
    if (arch == null) {
      log("E", "QnnDsp <E> No Snapdragon SOC detected");
      return noDevice(14001);
    }
    String stub = "libQnnHtpV" + arch + "Stub.so";
    if (!Library.has(stub)) {
      return noStub(notFound(stub));
    }
    if (!maySeeDriver()) {
      return noStub(notFound("libcdsprpc.so") + ": needed by " + stub + " in namespace classloader-namespace");
    }
    if (!findsSkel("libQnnHtpV" + arch + "Skel.so")) {
      log("E", "QnnDsp <E> DspTransport.openSession qnn_open failed, 0x80000406");
      log("E", "QnnDsp <E> Unable to load Skel Library. transportStatus: 9");
      return noDevice(1008);
    }
    if (Boolean.parseBoolean(Phone.sensor("npu_closed_to_apps")) && !Phone.isShell) {
      return noTransport();
    }
    return true;
  }

  /** From Android 12, an app's linker namespace has only the maker's libraries that its manifest lists. */
  private static boolean maySeeDriver() {
    return Phone.isShell
        || Integer.parseInt(Phone.prop("ro.build.version.sdk")) < 31
        || installed("native_libraries").contains("libcdsprpc.so");
  }

  /** The NPU opens it as a plain file, so it cannot be one inside the APK. A colon does not split the path. */
  private static boolean findsSkel(String name) {
    String folder = Os.getenv("ADSP_LIBRARY_PATH");
    if (!Phone.isShell && new ApplicationInfo().nativeLibraryDir.equals(folder)) {
      return installed("extracts").equals("1") && Library.has(name);
    }
    return folder != null && new File(folder, name).isFile();
  }

  /** One of the facts that `pm` kept of the APK. */
  private static String installed(String name) {
    return Phone.field(Phone.read("/data/app/" + Phone.app + "/info").replace(' ', '\n'), name + "=");
  }

  private static boolean noStub(String why) {
    log("W", "QnnDsp <W> Failed in loading stub: " + why);
    return noTransport();
  }

  private static boolean noTransport() {
    log("E", "QnnDsp <E> Failed to load skel, error: 4000\nQnnDsp <E> Transport layer setup failed: 14001");
    return noDevice(14001);
  }

  private static boolean noDevice(int error) {
    log("E", "Failed to create device_handle for Backend ID 6, error=" + error);
    return false;
  }

  private static String notFound(String library) {
    return "dlopen failed: library \"" + library + "\" not found";
  }

  /** As Logging.cpp, to logcat and to standard error. */
  private static void log(String level, String lines) {
    Phone.log(level, TAG, lines);
    for (String line : lines.split("\n")) {
      System.err.println("[" + (level.equals("E") ? "ERROR" : "WARNING") + "] " + TAG + ": " + line);
    }
  }
}
