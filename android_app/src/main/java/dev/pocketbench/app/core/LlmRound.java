package dev.pocketbench.app.core;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

final class LlmRound extends Round implements Round.Step {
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
  }

  @Override
  public long take() {
    Generation generation = new Generation();
    generations.add(generation);
    model.reset();
    model.listen(generation);
    generation.start = System.nanoTime();
    model.generate(job.llm.prompt, job.llm.sequenceLength);
    generation.durationNs = System.nanoTime() - generation.start;
    return generation.durationNs;
  }

  private final class Generation implements Engine.Listener {
    private final Times callbacks = new Times();
    private final List<String> pieces = new ArrayList<>();
    private String stats;
    private long start;
    private long durationNs;

    @Override
    public void onPiece(String piece) {
      callbacks.add(System.nanoTime());
      pieces.add(piece);
      // Also when the prompt's length is known: with a sliding window, the runtime leaves it out of the
      // bound. And again at each further piece, since the runtime forgets a stop at the first.
      if (pieces.size() >= job.llm.maxNewTokens) {
        model.stop();
      }
    }

    @Override
    public void onStats(String json) {
      stats = json;
    }

    JSONObject toJson() throws JSONException {
      if (stats == null) {
        throw new JSONException("the runtime gave no stats, so the tokens cannot be counted");
      }
      JSONObject own = new JSONObject(stats);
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
          .put("stats", own);
    }
  }
}
