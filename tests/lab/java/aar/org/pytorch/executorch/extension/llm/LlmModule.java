package org.pytorch.executorch.extension.llm;

import static org.pytorch.executorch.ExecuTorchRuntime.checked;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.nio.ByteBuffer;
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
  private boolean generating;
  private volatile boolean stopped;

  public LlmModule(LlmModuleConfig config) {
    this(
        config.modulePath,
        config.tokenizerPath,
        config.temperature,
        config.dataPath == null ? Arrays.asList() : Arrays.asList(config.dataPath),
        config.numBos,
        config.loadMode);
  }

  public LlmModule(
      int type, String model, String tokenizer, float temperature, List<String> data, int numBos, int numEos) {
    this(model, tokenizer, temperature, data, numBos, Module.LOAD_MODE_MMAP);
  }

  private LlmModule(String model, String tokenizer, float temperature, List<String> data, int numBos, int mode) {
    ExecuTorchRuntime.validateFilePath(model, "model path");
    ExecuTorchRuntime.validateFilePath(tokenizer, "tokenizer path");
    this.dataFiles = data;
    this.temperature = temperature;
    this.numBos = numBos;
    this.loadMode = mode;
    // Trap: the constructor resizes the pool to one less than the performance cores.
    Library.threads = Math.max(Library.CORES / 2 - 1, 1);
    link = Module.takeLink();
    if (link != null) {
      JSONArray files = new JSONArray(data);
      created = link.ask(Link.message("llm_create", "path", model, "tokenizer", tokenizer, "data_files", files));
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
    if (generating) {
      throw new IllegalStateException("Cannot call LlmModule methods from within a callback");
    }
    needsBos = true;
    if (link != null) {
      link.ask(about("llm_reset"));
    }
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
    int promptTokens = prompt.trim().split("\\s+").length + bos;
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
