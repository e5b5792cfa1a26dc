package org.pytorch.executorch.extension.llm;

public class LlmModule {
  public LlmModule(LlmModuleConfig config) {}
  public LlmModule(
      int type, String model, String tokenizer, float temperature, java.util.List<String> data, int bos, int eos) {}
  public native void load();
  public native void resetContext();
  public native void prefillPrompt(String text);
  public native void prefillImages(java.nio.ByteBuffer pixels, int width, int height, int channels);
  public native void prefillNormalizedImage(java.nio.ByteBuffer pixels, int width, int height, int channels);
  public native void prefillAudio(byte[] features, int chunks, int bins, int frames);
  public native void prefillAudio(float[] features, int chunks, int bins, int frames);
  public native void generate(
      String prompt, int sequenceLength, LlmCallback callback, boolean echo, float temperature, int bos, int eos);
  public native void stop();
}
