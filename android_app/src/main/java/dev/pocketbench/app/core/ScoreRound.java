package dev.pocketbench.app.core;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.json.JSONException;
import org.json.JSONObject;

/** Calls a method once for each slice of the inputs, and saves the outputs of all the calls. */
final class ScoreRound extends Round {
  private final File folder;

  ScoreRound(Engine engine, Job job, JSONObject reply, File folder) {
    super(engine, job, reply);
    this.folder = folder;
  }

  @Override
  void run() throws IOException, JSONException {
    Engine.TensorModel model = engine.tensorModel(job);
    beforeLoading();
    long start = System.nanoTime();
    model.load();
    afterLoading(System.nanoTime() - start);

    stage = "run";
    Job.Score score = job.score;
    List<Output> joined = new ArrayList<>();
    Times times = new Times();
    for (int index = 0; index < score.calls; index++) {
      model.readInputs(score.first + index);
      start = System.nanoTime();
      model.call();
      times.add(System.nanoTime() - start);
      List<Output> outputs = model.outputs();
      if (score.logitIds != null) {
        outputs = Logits.reduce(outputs.get(0).floats(), score.logitIds.read(score.first + index).asIntBuffer());
      }
      for (int i = 0; i < outputs.size(); i++) {
        if (index == 0) {
          joined.add(outputs.get(i).roomFor(score.calls));
        }
        joined.get(i).put(index, outputs.get(i));
      }
    }
    reply.put("samples_ns", times.toJson());
    stage = "save";
    reply.put("last_outputs", Output.summaries(joined, folder, job.id));
  }
}
