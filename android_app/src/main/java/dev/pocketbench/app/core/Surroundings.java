package dev.pocketbench.app.core;

import org.json.JSONException;
import org.json.JSONObject;

/** What only the framework knows: when the window got the focus, GPU memory, and part of a reply's `environment`. */
public interface Surroundings {
  /** When the window first got the focus, by System.nanoTime. Null until then, and where there is no window. */
  Long focusedAtNs();

  void begin();

  /** The process's GPU memory by Android's count: what no mapping shows, and the mapped pages of an Adreno. */
  long graphicsBytes();

  void describe(JSONObject environment) throws JSONException;
}
