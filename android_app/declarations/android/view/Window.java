package android.view;

public abstract class Window {
  public native void addFlags(int flags);
  public final native WindowManager.LayoutParams getAttributes();
  public native void setAttributes(WindowManager.LayoutParams attributes);
}
