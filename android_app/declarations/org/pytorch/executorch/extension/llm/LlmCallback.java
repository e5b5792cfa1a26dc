package org.pytorch.executorch.extension.llm;

public interface LlmCallback {
  void onResult(String piece);
  void onStats(String json);
  void onError(int code, String message);
}
