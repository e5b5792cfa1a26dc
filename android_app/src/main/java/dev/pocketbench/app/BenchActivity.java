package dev.pocketbench.app;

import android.app.Activity;
import android.os.Bundle;
import android.os.Process;
import android.system.ErrnoException;
import android.system.Os;
import android.util.Log;
import android.view.WindowManager;
import android.widget.TextView;
import dev.pocketbench.app.core.Runner;
import dev.pocketbench.app.engine.ExecuTorchEngine;
import java.io.File;
import java.io.IOException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.json.JSONException;

/** Stays visible, so that Android gives the round every core, while another thread does one job. */
public final class BenchActivity extends Activity implements Runnable {
  private static final String TAG = "pocketbench";
  private static final long FOCUS_TIMEOUT_MS = 2000;

  private final CountDownLatch focused = new CountDownLatch(1);
  private final PhoneState state = new PhoneState(this);

  @Override
  @SuppressWarnings("deprecation") // The manifest's attributes replace two of these flags from Android 8.1.
  protected void onCreate(Bundle saved) {
    super.onCreate(saved);
    // Android restores an activity whose process it killed. That job has failed, and must not run again.
    if (saved != null || getIntent().getStringExtra("job") == null) {
      finishAndRemoveTask();
      return;
    }
    getWindow()
        .addFlags(
            WindowManager.LayoutParams.FLAG_KEEP_SCREEN_ON
                | WindowManager.LayoutParams.FLAG_SHOW_WHEN_LOCKED
                | WindowManager.LayoutParams.FLAG_TURN_SCREEN_ON);
    TextView notice = new TextView(this);
    notice.setPadding(64, 256, 64, 64);
    notice.setText("pocketbench is measuring. Leave the phone as it is.");
    setContentView(notice);
    new Thread(null, this, "round", Runner.STACK_BYTES).start();
  }

  @Override
  protected void onStart() {
    super.onStart();
    state.setVisible(true);
  }

  @Override
  protected void onStop() {
    state.setVisible(false);
    super.onStop();
  }

  @Override
  public void onWindowFocusChanged(boolean hasFocus) {
    super.onWindowFocusChanged(hasFocus);
    if (hasFocus) {
      state.noteFocus();
      focused.countDown();
    }
  }

  @Override
  public void run() {
    try {
      // Until the window has focus, the screen may still be waking and the launch is using the CPU.
      focused.await(FOCUS_TIMEOUT_MS, TimeUnit.MILLISECONDS);
      File replies = getExternalFilesDir(null);
      if (replies == null) {
        throw new IOException("the shared storage is not available");
      }
      // A Snapdragon's NPU loads its own code from this one folder. Its driver reads the variable once.
      Os.setenv("ADSP_LIBRARY_PATH", getApplicationInfo().nativeLibraryDir, true);
      new Runner(new ExecuTorchEngine(getCacheDir()), state, getAssets().open("pocketbench-build.json"))
          .answer(new File(getIntent().getStringExtra("job")), replies);
    } catch (IOException | JSONException | InterruptedException | ErrnoException error) {
      Log.e(TAG, "Cannot write the reply: " + error);
    }
    finishAndRemoveTask();
    Process.killProcess(Process.myPid());
  }
}
