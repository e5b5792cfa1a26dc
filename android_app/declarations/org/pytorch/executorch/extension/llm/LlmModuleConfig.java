package org.pytorch.executorch.extension.llm;

public class LlmModuleConfig {
  public static int MODEL_TYPE_TEXT;
  public static int MODEL_TYPE_MULTIMODAL;
  public static native Builder create();

  public static class Builder {
    public native Builder modulePath(String path);
    public native Builder tokenizerPath(String path);
    public native Builder dataPath(String path);
    public native Builder temperature(float temperature);
    public native Builder modelType(int type);
    public native Builder numBos(int count);
    public native Builder loadMode(int mode);
    public native LlmModuleConfig build();
  }
}
