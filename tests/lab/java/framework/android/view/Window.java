package android.view;

import android.lab.Phone;

public class Window {
  public void addFlags(int flags) {}

  public final WindowManager.LayoutParams getAttributes() {
    return new WindowManager.LayoutParams();
  }

  public void setAttributes(WindowManager.LayoutParams attributes) {
    Phone.log("I", "lab", "brightness " + attributes.screenBrightness);
  }
}
