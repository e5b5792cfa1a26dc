package dev.pocketbench.app.core;

import org.json.JSONException;
import org.json.JSONObject;

/** What only the framework knows: its clock, battery, focus and GPU memory, and part of a reply's `environment`. */
public interface Surroundings {
  /** What Android gives for a current that it does not know. */
  int NO_CURRENT = Integer.MIN_VALUE;

  long bootClockNs();

  /** In the phone's own unit and sign. */
  int batteryCurrent();

  /** Adds `voltage` and `plugged` to a reading of the gauge. */
  void describeBattery(JSONObject reading) throws JSONException;

  /** When the window first got the focus, by System.nanoTime. Null until then, and where there is no window. */
  Long focusedAtNs();

  /** Holds the screen at one brightness from now on, where there is a window. */
  void fixBrightness();

  void begin();

  /** The process's GPU memory by Android's count: what no mapping shows, and the mapped pages of an Adreno. */
  long graphicsBytes();

  boolean hasWindow();

  void describe(JSONObject environment) throws JSONException;
}
