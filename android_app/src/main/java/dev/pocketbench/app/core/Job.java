package dev.pocketbench.app.core;

import java.io.FileInputStream;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** The job file. orchestrator/base/protocol.py defines its fields. An absent or null key means its default. */
public final class Job {
  static final int VERSION = 1;
  private static final long NO_BUDGET = Long.MAX_VALUE;
  private static final String[] KNOWN_KEYS = {
    "version", "id", "kind", "model", "data_files", "method", "load_mode", "threads", "inputs", "llm",
    "warmup", "warmup_budget_ns", "iterations", "batch", "budget_ns", "calling_threads", "launch_hold_ns",
    "wipe_cache_bytes", "sleep_before_run_ns", "sleep_between_iterations_ns", "sleep_before_profile_ns",
    "measure_memory", "save_outputs", "profile", "score", "windows", "gauge_every_ns", "media",
  };

  public final String kind;
  public final String model;
  public final List<String> dataFiles = new ArrayList<>();
  public final String method;
  public final String loadMode;

  /** 0 leaves the count to the runtime. */
  public final int threads;

  public final List<Input> inputs = new ArrayList<>();
  public final Llm llm;
  public final Media media;
  public final Score score;

  /** The keys of the job file that this app knows. */
  final JSONArray honoured = new JSONArray();

  final JSONArray windows;
  final long gaugeEveryNs;

  final String id;
  final int warmup;
  final long warmupBudgetNs;
  final int iterations;
  final int batch;
  final long budgetNs;

  /** 0 for an ordinary round. */
  final int callingThreads;

  final long launchHoldNs;
  final int wipeCacheBytes;
  final long sleepBeforeSamplesNs;
  final long sleepBetweenIterationsNs;
  final boolean measureMemory;
  final boolean saveOutputs;
  final boolean profile;

  Job(String id, JSONObject json) throws JSONException {
    this.id = id;
    int version = count(json, "version", VERSION, 0);
    if (version != VERSION) {
      throw new JSONException("the job has version " + version + ", and this app " + VERSION);
    }
    for (String key : KNOWN_KEYS) {
      if (json.has(key)) {
        honoured.put(key);
      }
    }
    kind = choice(json, "kind", "tensor", "tensor|llm|score|probe");
    boolean isLlm = kind.equals("llm");
    model = text(json, "model", "");
    JSONArray files = array(json, "data_files");
    for (int i = 0; i < files.length(); i++) {
      dataFiles.add(files.getString(i));
    }
    method = text(json, "method", "forward");
    loadMode = choice(json, "load_mode", isLlm ? "mmap" : "file", "file|mmap|mlock");
    threads = count(json, "threads", 0, 1);
    JSONArray given = array(json, "inputs");
    for (int i = 0; i < given.length(); i++) {
      inputs.add(new Input(given.getJSONObject(i)));
    }
    llm = isLlm ? new Llm(json.getJSONObject("llm")) : null;
    media = isLlm && !json.isNull("media") ? new Media(json.getJSONObject("media")) : null;
    score = kind.equals("score") ? new Score(json.getJSONObject("score")) : null;
    windows = array(json, "windows");
    gaugeEveryNs = pause(json, "gauge_every_ns");

    warmup = count(json, "warmup", 0, 0);
    warmupBudgetNs = number(json, "warmup_budget_ns", NO_BUDGET, 0, Long.MAX_VALUE);
    iterations = count(json, "iterations", 1, 0);
    batch = count(json, "batch", 1, 1);
    budgetNs = number(json, "budget_ns", NO_BUDGET, 0, Long.MAX_VALUE);
    callingThreads = count(json, "calling_threads", 0, 1);
    launchHoldNs = pause(json, "launch_hold_ns");
    wipeCacheBytes = count(json, "wipe_cache_bytes", 0, 0);
    measureMemory = json.optBoolean("measure_memory");
    saveOutputs = json.optBoolean("save_outputs");
    profile = json.optBoolean("profile");
    sleepBeforeSamplesNs =
        pause(json, "sleep_before_run_ns") + (profile ? pause(json, "sleep_before_profile_ns") : 0);
    sleepBetweenIterationsNs = pause(json, "sleep_between_iterations_ns");
    if (isLlm && callingThreads > 0) {
      throw new JSONException("--calling-threads is for tensor models; leave it out");
    }
  }

  public static final class Input {
    public static final int WHOLE = -1;

    public final String kind;
    public final String dtype;
    public final long[] shape;
    public final String file;

    /** Of a scalar. A bool is 0 or 1. */
    public final Number value;

    Input(JSONObject json) throws JSONException {
      kind = choice(json, "kind", "tensor", "tensor|int|double|bool");
      dtype = text(json, "dtype", "");
      file = text(json, "file", "");
      JSONArray sizes = array(json, "shape");
      shape = new long[sizes.length()];
      for (int i = 0; i < shape.length; i++) {
        shape[i] = sizes.getLong(i);
      }
      Object scalar = json.opt("value");
      value = scalar instanceof Number ? (Number) scalar : Integer.valueOf(json.optBoolean("value") ? 1 : 0);
    }

    /** The tensor's bytes: all of them, or one slice of its first dimension. */
    public ByteBuffer read(int slice) throws IOException {
      long slices = slice == WHOLE ? 1 : shape.length == 0 ? 0 : shape[0];
      if (slice >= slices) {
        throw new IOException(file + " holds no input for call " + slice);
      }
      try (FileInputStream stream = new FileInputStream(file)) {
        FileChannel channel = stream.getChannel();
        long size = channel.size() / slices;
        if (size > Integer.MAX_VALUE) {
          throw new UnsupportedOperationException("ExecuTorch's Java API cannot make a tensor of 2 GB or more");
        }
        channel.position(Math.max(slice, 0) * size);
        ByteBuffer data = ByteBuffer.allocateDirect((int) size).order(ByteOrder.nativeOrder());
        while (data.hasRemaining()) {
          if (channel.read(data) < 0) {
            throw new IOException(file + " shrank while it was read");
          }
        }
        ((Buffer) data).rewind(); // ByteBuffer's own override is missing from older Android.
        return data;
      }
    }
  }

  public static final class Media {
    public final boolean isImage;
    public final boolean isFloat;
    public final Input tensor;
    public final String textBefore;

    /** The last three sizes: channels, height and width; or chunks, bins and frames. */
    public final int[] sizes = new int[3];

    Media(JSONObject json) throws JSONException {
      isImage = choice(json, "kind", "", "image|audio").equals("image");
      isFloat = choice(json.getJSONObject("tensor"), "dtype", "", "uint8|float32").equals("float32");
      tensor = new Input(json.getJSONObject("tensor"));
      textBefore = text(json, "text_before", "");
      if (tensor.shape.length < sizes.length) {
        throw new JSONException("an image or a sound needs three dimensions");
      }
      for (int i = 0; i < sizes.length; i++) {
        sizes[i] = (int) tensor.shape[tensor.shape.length - sizes.length + i];
      }
    }
  }

  public static final class Score {
    final int first;
    final int calls;
    final Input logitIds;

    Score(JSONObject json) throws JSONException {
      first = count(json, "first", 0, 0);
      calls = count(json, "calls", 1, 1);
      logitIds = json.isNull("logit_ids") ? null : new Input(json.getJSONObject("logit_ids"));
    }
  }

  public static final class Llm {
    public final String tokenizer;
    public final int numBos;
    final String prompt;
    final int maxNewTokens;

    /** The only bound that the runtime takes. Until the prompt's length is known, it is the whole context. */
    final int sequenceLength;

    Llm(JSONObject json) throws JSONException {
      tokenizer = json.getString("tokenizer");
      prompt = json.getString("prompt");
      numBos = count(json, "num_bos", 0, 0);
      maxNewTokens = json.getInt("max_new_tokens");
      int promptTokens = count(json, "prompt_tokens", 0, 1);
      sequenceLength = promptTokens > 0 ? promptTokens + maxNewTokens : json.getInt("context_length");
    }
  }

  private static String text(JSONObject json, String key, String absent) throws JSONException {
    return json.isNull(key) ? absent : json.getString(key);
  }

  private static String choice(JSONObject json, String key, String absent, String choices)
      throws JSONException {
    String value = text(json, key, absent);
    if (!value.matches(choices)) {
      throw new JSONException(key + " is '" + value + "', not one of " + choices);
    }
    return value;
  }

  private static JSONArray array(JSONObject json, String key) throws JSONException {
    return json.isNull(key) ? new JSONArray() : json.getJSONArray(key);
  }

  private static long pause(JSONObject json, String key) throws JSONException {
    return number(json, key, 0, 0, Long.MAX_VALUE / 4);
  }

  private static int count(JSONObject json, String key, int absent, int least) throws JSONException {
    return (int) number(json, key, absent, least, Integer.MAX_VALUE);
  }

  private static long number(JSONObject json, String key, long absent, long least, long most)
      throws JSONException {
    if (json.isNull(key)) {
      return absent;
    }
    long value = json.getLong(key);
    if (value < least || value > most) {
      throw new JSONException(key + " is " + value + ", not between " + least + " and " + most);
    }
    return value;
  }
}
