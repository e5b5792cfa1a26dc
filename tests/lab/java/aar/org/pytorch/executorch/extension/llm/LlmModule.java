package org.pytorch.executorch.extension.llm;

import static org.pytorch.executorch.ExecuTorchRuntime.checked;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import android.lab.Library;
import android.lab.Link;
import android.lab.Power;
import org.json.JSONArray;
import org.json.JSONObject;
import org.pytorch.executorch.ExecuTorchRuntime;
import org.pytorch.executorch.Module;

/** With the real one's traps, each marked. */
public final class LlmModule {
  private final long simulatedNs = Library.simulatedCallNs();
  private final Link link;
  private final List<String> dataFiles;
  private final float temperature;
  private final int numBos;
  private final int loadMode;
  private JSONObject created;
  private boolean needsBos = true;
  private int simulatedTokens;
  private boolean generating;
  private volatile boolean stopped;

  public LlmModule(LlmModuleConfig config) {
    this(
        config.modelType,
        config.modulePath,
        config.tokenizerPath,
        config.temperature,
        config.dataPath == null ? Arrays.asList() : Arrays.asList(config.dataPath),
        config.numBos,
        0,
        config.loadMode);
  }

  public LlmModule(
      int type, String model, String tokenizer, float temperature, List<String> data, int numBos, int numEos) {
    this(type, model, tokenizer, temperature, data, numBos, numEos, Module.LOAD_MODE_MMAP);
  }

  private LlmModule(
      int type, String model, String tokenizer, float temperature, List<String> data, int numBos, int numEos, int mode) {
    ExecuTorchRuntime.validateFilePath(model, "model path");
    ExecuTorchRuntime.validateFilePath(tokenizer, "tokenizer path");
    boolean multimodal = type == LlmModuleConfig.MODEL_TYPE_MULTIMODAL;
    this.dataFiles = multimodal ? Arrays.asList() : data; // Trap: the multimodal runner is given none.
    this.temperature = temperature;
    this.numBos = numBos;
    this.loadMode = mode;
    // Trap: the constructor resizes the pool to one less than the performance cores.
    Library.threads = Math.max(Library.CORES / 2 - 1, 1);
    link = Module.takeLink();
    if (link != null) {
      JSONArray files = new JSONArray(dataFiles);
      created = link.ask(Link.message("llm_create", "path", model, "tokenizer", tokenizer, "data_files", files,
          "multimodal", multimodal));
    }
  }

  public synchronized void load() {
    for (String path : dataFiles) {
      if (!new File(path).canRead()) { // Trap: this ends the process.
        throw Library.abort("assert failed: cannot open the data file '" + path + "'");
      }
    }
    Library.note("load mode=" + Arrays.asList("file", "mmap", "mlock").get(loadMode) + " threads=" + Library.threads);
    if (link != null) {
      checked(created, "Model runner was not created"); // Trap: the constructor itself does not throw.
      link.ask(Link.message("threads", "count", Library.threads));
      checked(link.ask(about("llm_load")), "Failed to load model runner");
      link.mirrorMemory();
    }
  }

  public synchronized void resetContext() {
    checkNotReentrant();
    needsBos = true;
    simulatedTokens = 0;
    if (link != null) {
      link.ask(about("llm_reset"));
    }
  }

  private void checkNotReentrant() {
    if (generating) {
      throw new IllegalStateException("Cannot call LlmModule methods from within a callback");
    }
  }

  public void prefillPrompt(String text) {
    prefill(Link.object("kind", "text", "text", text), ByteBuffer.allocate(0), words(text), 1);
  }

  public void prefillImages(ByteBuffer image, int width, int height, int channels) {
    prefillImage(image, "uint8", 1, channels, height, width);
  }

  public void prefillNormalizedImage(ByteBuffer image, int width, int height, int channels) {
    if (image.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("Input ByteBuffer must use native byte order (ByteOrder.nativeOrder()).");
    }
    prefillImage(image, "float32", Float.BYTES, channels, height, width);
  }

  public void prefillAudio(byte[] audio, int batchSize, int bins, int frames) {
    prefillTensor("audio", ByteBuffer.wrap(audio), "uint8", batchSize, bins, frames);
  }

  public void prefillAudio(float[] audio, int batchSize, int bins, int frames) {
    ByteBuffer bytes = ByteBuffer.allocate(audio.length * Float.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asFloatBuffer().put(audio);
    prefillTensor("audio", bytes, "float32", batchSize, bins, frames);
  }

  private void prefillImage(ByteBuffer image, String dtype, int itemBytes, int... shape) {
    int size = itemBytes * shape[0] * shape[1] * shape[2];
    if (!image.isDirect()) {
      throw new IllegalArgumentException("Input ByteBuffer must be direct.");
    }
    if (size <= 0 || image.remaining() < size) {
      throw new IllegalArgumentException("ByteBuffer remaining (" + image.remaining() + ") must be at least " + size);
    }
    prefillTensor("image", image.slice().limit(size), dtype, shape);
  }

  /** Trap: this runs the encoder and then the decoder, and no stats time either of them. */
  private void prefillTensor(String kind, ByteBuffer data, String dtype, int... shape) {
    JSONArray sizes = new JSONArray().put(shape[0]).put(shape[1]).put(shape[2]);
    JSONObject tensor = Link.object("kind", "tensor", "dtype", dtype, "shape", sizes, "nbytes", data.remaining());
    prefill(Link.object("kind", kind, "tensor", tensor), data, 1, 2);
  }

  /** Without the runtime, it adds `tokens` to the context and takes as long as `calls` calls. */
  private synchronized void prefill(JSONObject input, ByteBuffer data, int tokens, int calls) {
    checkNotReentrant();
    int bos = needsBos ? numBos : 0;
    long start = Library.begin();
    if (link == null) {
      simulatedTokens += bos + tokens;
      Library.finish(start, calls * simulatedNs);
    } else {
      JSONObject request = about("llm_prefill", "inputs", new JSONArray().put(input), "num_bos", bos);
      checked(link.ask(request, data), "Prefill failed");
      Library.finish(start, 0);
    }
    needsBos = false;
  }

  private static int words(String text) {
    return text.trim().split("\\s+").length;
  }

  public void stop() {
    stopped = true;
  }

  /** Trap: `ignoredBos` never reaches the runtime, and nothing but `seqLen` bounds the output. */
  public synchronized void generate(
      String prompt, int seqLen, LlmCallback callback, boolean echo, float heat, int ignoredBos, int numEos) {
    int bos = needsBos ? numBos : 0;
    needsBos = false;
    generating = true;
    stopped = false;
    try {
      if (link == null) {
        simulate(prompt, bos, seqLen, callback);
      } else {
        float used = heat >= 0 ? heat : temperature;
        forward(about("llm_generate", "prompt", prompt, "seq_len", seqLen, "echo", echo, "temperature", used,
            "num_bos", bos, "num_eos", numEos), callback);
      }
    } finally {
      generating = false;
    }
  }

  private void forward(JSONObject request, LlmCallback callback) {
    ByteArrayOutputStream pending = new ByteArrayOutputStream();
    long start = Library.begin();
    JSONObject answer = link.ask(request);
    while (answer.has("event")) {
      Library.finish(start, 0);
      pending.writeBytes(link.data.array());
      try {
        String piece = StandardCharsets.UTF_8.newDecoder().decode(ByteBuffer.wrap(pending.toByteArray())).toString();
        pending.reset();
        callback.onResult(piece);
      } catch (CharacterCodingException incomplete) {
        // Trap: a piece is held back until it is whole UTF-8, so callbacks do not count tokens.
      }
      start = Library.begin();
      answer = link.ask(Link.message(stopped ? "stop" : "continue"));
      stopped = false;
    }
    Power.endCall(System.nanoTime());
    if (!answer.optBoolean("ok")) {
      callback.onError(answer.optInt("code"), "generate() failed with error code " + answer.optInt("code"));
    }
    callback.onStats(checked(answer, "Failed to generate").optString("stats"));
  }

  /** Without the runtime, each word of the prompt is a token. */
  private void simulate(String prompt, int bos, int seqLen, LlmCallback callback) {
    int promptTokens = simulatedTokens + words(prompt) + bos;
    if (promptTokens >= seqLen) {
      checked(Link.object("ok", false, "code", 0x12, "message", "Max seq length exceeded"), "Failed to generate");
    }
    long began = System.currentTimeMillis();
    long first = 0;
    int tokens = 0;
    while (promptTokens + tokens < seqLen && !stopped) {
      Library.finish(Library.begin(), simulatedNs);
      callback.onResult(" token");
      if (++tokens == 1) {
        first = System.currentTimeMillis();
        stopped = false; // Trap: a stop at the first token is lost.
      }
    }
    JSONObject stats =
        Link.object("prompt_tokens", promptTokens, "generated_tokens", tokens - 1, "model_load_start_ms", 0,
            "model_load_end_ms", 0, "inference_start_ms", began, "prompt_eval_end_ms", first, "first_token_ms", first,
            "inference_end_ms", System.currentTimeMillis(), "SCALING_FACTOR_UNITS_PER_SECOND", 1000);
    callback.onStats(stats.toString());
  }

  private JSONObject about(String op, Object... fields) {
    Object[] all = Arrays.copyOf(fields, fields.length + 2);
    all[fields.length] = "handle";
    all[fields.length + 1] = created.optInt("handle");
    return Link.message(op, all);
  }
}
