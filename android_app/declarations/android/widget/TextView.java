package android.widget;

public class TextView extends android.view.View {
  public TextView(android.content.Context context) {}
  public native void setPadding(int left, int top, int right, int bottom);
  public final native void setText(CharSequence text);
}
