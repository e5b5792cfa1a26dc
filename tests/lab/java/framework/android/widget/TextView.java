package android.widget;

import android.content.Context;
import android.view.View;

public class TextView extends View {
  public TextView(Context context) {}

  public void setPadding(int left, int top, int right, int bottom) {}

  public final void setText(CharSequence text) {}
}
