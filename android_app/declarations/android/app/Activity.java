package android.app;

public class Activity extends android.content.Context {
  protected native void onCreate(android.os.Bundle saved);
  protected native void onStart();
  protected native void onStop();
  public native void onWindowFocusChanged(boolean hasFocus);
  public native android.content.Intent getIntent();
  public native android.view.Window getWindow();
  public native void setContentView(android.view.View view);
  public final native void runOnUiThread(Runnable action);
  public native void finishAndRemoveTask();
}
