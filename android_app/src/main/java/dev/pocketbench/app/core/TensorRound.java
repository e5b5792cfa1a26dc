package dev.pocketbench.app.core;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

final class TensorRound extends Round implements Windows.Work {
  private final File folder;
  private Calls batch;

  TensorRound(Engine engine, Job job, JSONObject reply, File folder) {
    super(engine, job, reply);
    this.folder = folder;
  }

  @Override
  void run() throws IOException, JSONException, InterruptedException {
    List<Engine.TensorModel> models = new ArrayList<>();
    do {
      models.add(engine.tensorModel(job));
    } while (models.size() < job.callingThreads);
    Engine.TensorModel model = models.get(0);
    List<Engine.TensorModel> others = models.subList(1, models.size());

    beforeLoading();
    long start = System.nanoTime();
    model.load();
    afterLoading(System.nanoTime() - start);
    if (job.threads > 0) {
      reply.put("threads", job.threads);
    }
    if (job.iterations == 0) {
      return;
    }
    for (Engine.TensorModel other : others) {
      other.load();
    }

    stage = "run";
    Calls single = new Calls(model, 1);
    reply.put("first_ns", single.take());
    reply.put("first_outputs", Output.summaries(model.outputs(), null, job.id));
    reply.put("warmup_ns", warmUp(single).toJson());
    for (Engine.TensorModel other : others) {
      other.call();
      warmUp(new Calls(other, 1));
    }
    reply.put("batch", job.batch);
    if (job.callingThreads > 0) {
      sampleTogether(models);
    } else {
      beforeSampling();
      Times samples = sample(new Calls(model, job.batch));
      afterSampling();
      reply.put("samples_ns", samples.toJson());
    }
    batch = new Calls(model, job.batch);
    windows.run(reply, this);

    stage = "save";
    reply.put("last_outputs", Output.summaries(model.outputs(), job.saveOutputs ? folder : null, job.id));
    stage = "profile";
    if (job.profile && model.writeProfile(new File(folder, job.id + ".etdump"))) {
      reply.put("profile_file", job.id + ".etdump");
    }
  }

  @Override
  public void until(long endNs, int atLeast, boolean prefillsOnly) throws JSONException {
    long start = System.nanoTime();
    long count = 0;
    do {
      batch.take();
      count += job.batch;
    } while (--atLeast > 0 || System.nanoTime() < endNs);
    windows.note("calls", start, System.nanoTime(), count);
  }

  private void sampleTogether(List<Engine.TensorModel> models) throws JSONException, InterruptedException {
    CountDownLatch ready = new CountDownLatch(models.size());
    CountDownLatch release = new CountDownLatch(1);
    List<Caller> callers = new ArrayList<>();
    for (Engine.TensorModel model : models) {
      Caller caller = new Caller(new Calls(model, job.batch), ready, release);
      callers.add(caller);
      caller.start();
    }
    ready.await();
    beforeSampling();
    long released = System.nanoTime();
    release.countDown();
    for (Caller caller : callers) {
      caller.join();
    }
    afterSampling();
    JSONArray results = new JSONArray();
    for (Caller caller : callers) {
      results.put(caller.result(released));
    }
    reply.put("callers", results);
  }

  private static final class Calls implements Step {
    private final Engine.TensorModel model;
    private final int count;

    Calls(Engine.TensorModel model, int count) {
      this.model = model;
      this.count = count;
    }

    @Override
    public long take() {
      long start = System.nanoTime();
      for (int i = 0; i < count; i++) {
        model.call();
      }
      return System.nanoTime() - start;
    }
  }

  private final class Caller extends Thread {
    private final Calls calls;
    private final CountDownLatch ready;
    private final CountDownLatch release;
    private Times samples;
    private long startedAt;
    private long endedAt;
    private Throwable failure;

    Caller(Calls calls, CountDownLatch ready, CountDownLatch release) {
      super(null, null, "caller", Runner.STACK_BYTES);
      this.calls = calls;
      this.ready = ready;
      this.release = release;
    }

    @Override
    public void run() {
      try {
        ready.countDown();
        release.await();
        startedAt = System.nanoTime();
        samples = sample(calls);
        endedAt = System.nanoTime();
      } catch (InterruptedException | RuntimeException | OutOfMemoryError error) {
        failure = error;
      }
    }

    JSONObject result(long released) throws JSONException {
      if (failure != null) {
        throw failure instanceof RuntimeException
            ? (RuntimeException) failure
            : new IllegalStateException("a calling thread failed", failure);
      }
      return new JSONObject()
          .put("samples_ns", samples.toJson())
          .put("start_ns", startedAt - released)
          .put("end_ns", endedAt - released);
    }
  }
}
