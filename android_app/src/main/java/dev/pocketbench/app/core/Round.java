package dev.pocketbench.app.core;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.json.JSONException;
import org.json.JSONObject;

/** The steps of orchestrator/base/protocol.py that tensor models and LLMs share. */
abstract class Round {
  private static final int WIPE_STRIDE = 32;

  final Engine engine;
  final Job job;
  final JSONObject reply;
  final JSONObject environment = new JSONObject();

  /** Where a failure would be reported. */
  String stage = "job";

  /** The moment from which the launch hold counted, by System.nanoTime. */
  long launchedAtNs;

  MemoryMeter memory;
  Windows windows;

  private byte[] wiped;
  private Long resident;
  private Long faults;

  /** One timed piece of work. */
  interface Step {
    long take();
  }

  Round(Engine engine, Job job, JSONObject reply) {
    this.engine = engine;
    this.job = job;
    this.reply = reply;
  }

  abstract void run() throws IOException, JSONException, InterruptedException;

  final void beforeLoading() throws JSONException {
    wiped = new byte[job.wipeCacheBytes];
    wipeCache(); // Now, so that the buffer does not pass for the model's memory.
    stage = "load";
    memory.startSampling();
    resident = Proc.residentBytes();
    reply.put("launch_to_load_ns", System.nanoTime() - launchedAtNs);
  }

  final void afterLoading(long loadNs) throws JSONException {
    long loadedAtNs = System.nanoTime();
    windows.note("load", loadedAtNs - loadNs, loadedAtNs, 0);
    noteMemory("load_memory_bytes");
    memory.sample();
    memory.report(reply);
    reply.put("load_ns", loadNs);
  }

  final Times warmUp(Step step) {
    Times times = new Times();
    long start = System.nanoTime();
    while (times.size() < job.warmup && System.nanoTime() - start < job.warmupBudgetNs) {
      times.add(step.take());
    }
    return times;
  }

  final void beforeSampling() throws InterruptedException {
    memory.stopSampling();
    TimeUnit.NANOSECONDS.sleep(job.sleepBeforeSamplesNs);
    faults = Proc.majorFaults();
  }

  final Times sample(Step step) throws InterruptedException {
    Times times = new Times();
    long start = System.nanoTime();
    do {
      wipeCache();
      times.add(step.take());
      if (times.size() == job.iterations || System.nanoTime() - start >= job.budgetNs) {
        break;
      }
      TimeUnit.NANOSECONDS.sleep(job.sleepBetweenIterationsNs);
    } while (System.nanoTime() - start < job.budgetNs);
    return times;
  }

  final void afterSampling() throws JSONException {
    environment.put("major_faults", Proc.growth(faults, Proc.majorFaults()));
    noteMemory("run_memory_bytes");
    memory.finish(reply);
  }

  private void noteMemory(String key) throws JSONException {
    Long now = Proc.residentBytes();
    if (job.measureMemory) {
      reply.put(key, Proc.growth(resident, now));
    }
    resident = now;
  }

  private void wipeCache() {
    for (long i = 0; i < wiped.length; i += WIPE_STRIDE) {
      wiped[(int) i]++;
    }
  }
}
