package dev.pocketbench.app.core;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

final class LlmRound extends Round implements Round.Step, Windows.Work {
  private final List<Generation> generations = new ArrayList<>();
  private Engine.LanguageModel model;

  LlmRound(Engine engine, Job job, JSONObject reply) {
    super(engine, job, reply);
  }

  @Override
  void run() throws IOException, JSONException, InterruptedException {
    model = engine.languageModel(job);
    beforeLoading();
    long start = System.nanoTime();
    model.create();
    long createNs = System.nanoTime() - start;
    boolean threadsApplied = model.applyThreads();
    start = System.nanoTime();
    model.load();
    afterLoading(createNs + System.nanoTime() - start);
    if (threadsApplied) {
      reply.put("threads", job.threads);
    }
    if (job.iterations == 0) {
      return;
    }

    stage = "run";
    reply.put("warmup_ns", warmUp(this).toJson());
    generations.clear();
    beforeSampling();
    sample(this);
    afterSampling();
    JSONArray results = new JSONArray();
    for (Generation generation : generations) {
      results.put(generation.toJson());
    }
    reply.put("generations", results);
    windows.run(reply, this);
  }

  @Override
  public long take() {
    Generation generation = generate(job.llm.maxNewTokens);
    generations.add(generation);
    return generation.durationNs;
  }

  @Override
  public void until(long endNs, int atLeast, boolean prefillsOnly) throws JSONException {
    long start = System.nanoTime();
    do {
      Generation generation = generate(prefillsOnly ? 1 : job.llm.maxNewTokens);
      long end = generation.start + generation.durationNs;
      JSONObject stats = generation.stats();
      long decoded = stats.getLong("generated_tokens");
      long first = decoded == 0 ? end : Math.min(end, generation.firstTokenAt(stats));
      windows.note("prefill", start, first, 0);
      windows.note("decode", first, end, decoded);
      start = end;
    } while (--atLeast > 0 || start < endNs);
  }

  private Generation generate(int tokens) {
    Generation generation = new Generation(tokens);
    model.reset();
    model.listen(generation);
    generation.start = System.nanoTime();
    if (job.media != null) {
      model.prefillMedia();
      generation.statsStartNs = System.nanoTime() - generation.start;
    }
    model.generate(job.llm.prompt, job.llm.sequenceLength - job.llm.maxNewTokens + tokens);
    generation.durationNs = System.nanoTime() - generation.start;
    return generation;
  }

  private final class Generation implements Engine.Listener {
    private final Times callbacks = new Times();
    private final List<String> pieces = new ArrayList<>();
    private final int wanted;
    private String stats;
    private long start;
    private long statsStartNs;
    private long durationNs;

    Generation(int wanted) {
      this.wanted = wanted;
    }

    @Override
    public void onPiece(String piece) {
      callbacks.add(System.nanoTime());
      pieces.add(piece);
      // Also when the prompt's length is known: with a sliding window, the runtime leaves it out of the
      // bound. And again at each further piece, since the runtime forgets a stop at the first.
      if (pieces.size() >= wanted) {
        model.stop();
      }
    }

    @Override
    public void onStats(String json) {
      stats = json;
    }

    /** If pieces were held back, the first callback may be a later token's. */
    long firstTokenAt(JSONObject own) throws JSONException {
      if (callbacks.size() == own.getLong("generated_tokens") + 1) {
        return callbacks.first();
      }
      long prefillMs = Math.max(0, own.getLong("first_token_ms") - own.getLong("inference_start_ms"));
      return start + statsStartNs + prefillMs * 1_000_000;
    }

    JSONObject stats() throws JSONException {
      if (stats == null) {
        throw new JSONException("the runtime gave no stats, so the tokens cannot be counted");
      }
      return new JSONObject(stats);
    }

    JSONObject toJson() throws JSONException {
      JSONObject own = stats();
      StringBuilder text = new StringBuilder();
      for (String piece : pieces) {
        text.append(piece);
      }
      return new JSONObject()
          .put("callbacks_ns", callbacks.since(start))
          .put("end_ns", durationNs)
          .put("prompt_tokens", own.getLong("prompt_tokens"))
          // The runtime leaves out the first token, which prefill makes.
          .put("generated_tokens", own.getLong("generated_tokens") + 1)
          .put("text", text.toString())
          .put("multimodal", job.media != null)
          .put("stats_start_ns", statsStartNs)
          .put("stats", own);
    }
  }
}
