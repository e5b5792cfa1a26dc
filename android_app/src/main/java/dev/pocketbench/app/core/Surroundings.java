package dev.pocketbench.app.core;

import org.json.JSONException;
import org.json.JSONObject;

/** The part of a reply's `environment` that only the framework knows. */
public interface Surroundings {
  void begin();

  void describe(JSONObject environment) throws JSONException;
}
