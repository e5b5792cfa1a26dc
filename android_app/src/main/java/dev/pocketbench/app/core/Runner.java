package dev.pocketbench.app.core;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** Turns one job file into one reply file. Whatever goes wrong in between is reported in the reply. */
public final class Runner {
  /** For each thread that calls the runtime: as much as a desktop gives, where Android gives 1 MB. */
  public static final long STACK_BYTES = 8 << 20;

  private static final String ID = "[A-Za-z0-9][A-Za-z0-9_-]{0,99}";

  private final Engine engine;
  private final Surroundings surroundings;
  private final JSONObject stamp;

  public Runner(Engine engine, Surroundings surroundings, InputStream stamp)
      throws IOException, JSONException {
    this.engine = engine;
    this.surroundings = surroundings;
    this.stamp = new JSONObject(Texts.read(stamp));
  }

  public void answer(File jobFile, File folder) throws IOException, JSONException {
    long startedAtNs = System.nanoTime();
    empty(folder);
    // The file is named for its job, so even a job that cannot be read gets its reply.
    String id = jobFile.getName().replaceFirst("\\.json$", "");
    if (!id.matches(ID)) {
      throw new IOException("the job file is not named <job id>.json: " + jobFile);
    }
    Round round = null;
    try {
      Job job = new Job(id, new JSONObject(Texts.read(new FileInputStream(jobFile))));
      JSONObject reply = heading(id, "ok");
      if (job.score != null) {
        round = new ScoreRound(engine, job, reply, folder);
      } else {
        round = job.llm == null ? new TensorRound(engine, job, reply, folder) : new LlmRound(engine, job, reply);
      }
      round.memory = new MemoryMeter(surroundings);
      // The sampler's stack and garbage would pass for the model's growth.
      if (job.score == null && !job.measureMemory && !job.kind.equals("probe")) {
        round.memory.prepareSampler();
      }
      reply.put("backends", new JSONArray(engine.backends()));
      reply.put("honoured", job.honoured);
      if (job.windows.length() > 0) {
        surroundings.fixBrightness(); // Before the hold, since the screen takes a moment to get there.
      }
      round.launchedAtNs = hold(job.launchHoldNs, startedAtNs);
      surroundings.begin();
      round.windows = new Windows(job, surroundings);
      if (job.kind.equals("probe")) {
        round.windows.run(reply, null);
        round.memory.finish(reply);
      } else {
        round.run();
      }
      surroundings.describe(round.environment);
      Proc.describe(round.environment);
      round.stage = "save";
      write(folder, id, reply.put("environment", round.environment));
    } catch (Exception | LinkageError | VirtualMachineError failure) {
      JSONObject error =
          new JSONObject()
              .put("stage", round == null ? "job" : round.stage)
              .put("message", message(failure))
              .put("code", failure instanceof LinkageError ? null : engine.errorCode(failure));
      empty(folder); // Which also makes room, if the disk was the trouble.
      write(folder, id, heading(id, "error").put("error", error));
    }
  }

  /** Waits out the launch boost, and returns the moment from which the wait counted. */
  private long hold(long holdNs, long startedAtNs) throws InterruptedException {
    while (true) {
      // A phone that is slow to wake gives the focus during the hold, which then starts again.
      Long focusedAtNs = surroundings.focusedAtNs();
      long launchedAtNs = focusedAtNs == null ? startedAtNs : focusedAtNs;
      long leftNs = holdNs - (System.nanoTime() - launchedAtNs);
      if (leftNs <= 0) {
        return launchedAtNs;
      }
      TimeUnit.NANOSECONDS.sleep(leftNs);
    }
  }

  private JSONObject heading(String id, String status) throws JSONException {
    return new JSONObject()
        .put("version", Job.VERSION)
        .put("job_id", id)
        .put("build_id", stamp.getString("build_id"))
        .put("runtime_version", stamp.opt("runtime_version"))
        .put("status", status);
  }

  private static String message(Throwable failure) {
    boolean needsName = failure instanceof Error || failure.getMessage() == null;
    String own = needsName ? failure.toString() : failure.getMessage();
    return failure.getCause() == null ? own : own + ": " + failure.getCause();
  }

  private static void write(File folder, String id, JSONObject reply) throws IOException {
    File part = new File(folder, "." + id + ".part");
    try (FileOutputStream stream = new FileOutputStream(part)) {
      stream.write(reply.toString().getBytes(StandardCharsets.UTF_8));
    }
    if (!part.renameTo(new File(folder, id + ".json"))) {
      throw new IOException("cannot rename " + part);
    }
  }

  private static void empty(File folder) {
    File[] files = folder.listFiles();
    for (File file : files == null ? new File[0] : files) {
      file.delete();
    }
  }
}
