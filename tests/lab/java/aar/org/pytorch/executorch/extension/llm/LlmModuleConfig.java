package org.pytorch.executorch.extension.llm;

public final class LlmModuleConfig {
  public static final int MODEL_TYPE_TEXT = 1;
  public static final int MODEL_TYPE_MULTIMODAL = 2;

  int modelType = MODEL_TYPE_TEXT;
  String modulePath;
  String tokenizerPath;
  float temperature = 0.8f;
  String dataPath = ""; // As in 1.4.1, where it aborts the process.
  int numBos;
  int loadMode = 1;

  public static Builder create() {
    return new Builder();
  }

  public static final class Builder {
    private final LlmModuleConfig config = new LlmModuleConfig();

    public Builder modulePath(String value) {
      config.modulePath = value;
      return this;
    }

    public Builder tokenizerPath(String value) {
      config.tokenizerPath = value;
      return this;
    }

    public Builder temperature(float value) {
      config.temperature = value;
      return this;
    }

    public Builder dataPath(String value) {
      config.dataPath = value;
      return this;
    }

    public Builder modelType(int value) {
      config.modelType = value;
      return this;
    }

    public Builder numBos(int value) {
      config.numBos = value;
      return this;
    }

    public Builder loadMode(int value) {
      config.loadMode = value;
      return this;
    }

    public LlmModuleConfig build() {
      return config;
    }
  }
}
