package android.app;

import android.content.Context;
import android.content.Intent;
import android.os.Bundle;
import android.view.View;
import android.view.Window;
import java.util.concurrent.locks.LockSupport;
import android.lab.Phone;

public class Activity extends Context {
  /** The lab's own: when this process launched an activity, by System.nanoTime. Null if it never did. */
  public static volatile Long launchedAtNs;

  private Intent intent;
  private volatile boolean finished;

  /** The lab's own: what the system does on a launch. A covered activity is stopped again at once. */
  public final void launch(Intent launchedWith, Bundle saved, boolean inFront) {
    launchedAtNs = System.nanoTime();
    intent = launchedWith;
    onCreate(saved);
    onStart();
    if (inFront) {
      long focusAtNs = System.nanoTime() + Long.parseLong(Phone.sensor("focus_after_ms")) * 1_000_000;
      while (System.nanoTime() < focusAtNs) {
        LockSupport.parkNanos(focusAtNs - System.nanoTime());
      }
      onWindowFocusChanged(true);
    } else {
      onStop();
    }
  }

  protected void onCreate(Bundle saved) {}

  protected void onStart() {}

  protected void onStop() {}

  public void onWindowFocusChanged(boolean hasFocus) {}

  public Intent getIntent() {
    return intent;
  }

  public Window getWindow() {
    return new Window();
  }

  public void setContentView(View view) {}

  public final void runOnUiThread(Runnable action) {
    action.run();
  }

  public void finishAndRemoveTask() {
    finished = true;
  }

  public boolean isFinishing() {
    return finished;
  }
}
