package android.view;

public interface WindowManager {
  class LayoutParams {
    public static final int FLAG_KEEP_SCREEN_ON = 0x80;
    public static final int FLAG_SHOW_WHEN_LOCKED = 0x80000;
    public static final int FLAG_TURN_SCREEN_ON = 0x200000;

    /** Below zero, the user's own setting holds. */
    public float screenBrightness = -1;
  }
}
