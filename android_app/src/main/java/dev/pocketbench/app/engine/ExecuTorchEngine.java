package dev.pocketbench.app.engine;

import dev.pocketbench.app.core.Engine;
import dev.pocketbench.app.core.Job;
import dev.pocketbench.app.core.Output;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.pytorch.executorch.EValue;
import org.pytorch.executorch.ExecuTorchRuntime;
import org.pytorch.executorch.ExecutorchRuntimeException;
import org.pytorch.executorch.Module;
import org.pytorch.executorch.extension.llm.LlmCallback;
import org.pytorch.executorch.extension.llm.LlmModule;
import org.pytorch.executorch.extension.llm.LlmModuleConfig;

/** The ExecuTorch AAR. Only this package imports it. */
public final class ExecuTorchEngine implements Engine {
  private final ThreadPool pool;

  public ExecuTorchEngine(File scratch) {
    pool = new ThreadPool(scratch);
  }

  @Override
  public List<String> backends() {
    return Arrays.asList(ExecuTorchRuntime.getRegisteredBackends());
  }

  @Override
  public Integer errorCode(Throwable failure) {
    return failure instanceof ExecutorchRuntimeException
        ? Integer.valueOf(((ExecutorchRuntimeException) failure).getErrorCode())
        : null;
  }

  @Override
  public TensorModel tensorModel(Job job) throws IOException {
    refuseIf(!job.dataFiles.isEmpty(), "takes external weights (.ptd) only for an LLM");
    Tensors model = new Tensors(job);
    if (job.score == null) {
      model.readInputs(Job.Input.WHOLE);
    }
    // Loading the model sets the size again, which then costs nothing inside the timer.
    pool.resize(job.threads);
    return model;
  }

  @Override
  public LanguageModel languageModel(Job job) throws IOException {
    refuseIf(!job.method.equals("forward"), "generates only with the method 'forward'");
    refuseIf(
        job.dataFiles.size() > 1 && !job.loadMode.equals("mmap"),
        "takes several .ptd files only with --load-mode mmap");
    refuseIf(job.media != null && !job.dataFiles.isEmpty(), "gives a multimodal program no external weights");
    for (String path : job.dataFiles) {
      // The runtime would abort.
      if (!new File(path).canRead()) {
        throw new IOException("cannot read " + path);
      }
    }
    pool.resize(job.threads); // Its first use probes the CPU, which is not part of loading a model.
    return new Llm(job);
  }

  static void refuseIf(boolean refused, String limit) {
    if (refused) {
      throw new UnsupportedOperationException("ExecuTorch's Java API " + limit);
    }
  }

  /** The LLM's modes have the same numbers. */
  private static int loadMode(Job job) {
    if (job.loadMode.equals("mlock")) {
      throw new UnsupportedOperationException("Android lets an app lock only 64 KB of memory");
    }
    return job.loadMode.equals("file") ? Module.LOAD_MODE_FILE : Module.LOAD_MODE_MMAP;
  }

  private static final class Tensors implements TensorModel {
    private final Job job;
    private final int mode;
    private final EValue[] inputs;
    private Module module;
    private EValue[] outputs;

    Tensors(Job job) {
      this.job = job;
      this.mode = loadMode(job);
      this.inputs = new EValue[job.inputs.size()];
    }

    @Override
    public void load() {
      module = Module.load(job.model, mode, job.threads);
      module.loadMethod(job.method);
    }

    @Override
    public void readInputs(int slice) throws IOException {
      for (int i = 0; i < inputs.length; i++) {
        inputs[i] = Values.read(job.inputs.get(i), slice);
      }
    }

    @Override
    public void call() {
      outputs = module.execute(job.method, inputs);
    }

    @Override
    public List<Output> outputs() {
      List<Output> copies = new ArrayList<>();
      for (EValue value : outputs) {
        copies.add(Values.copy(value));
      }
      return copies;
    }

    @Override
    public boolean writeProfile(File file) {
      return module.etdump(file.getPath());
    }
  }

  private final class Llm implements LanguageModel, LlmCallback {
    private final Job job;
    private final LlmModuleConfig config;
    private final MediaInput media;
    private LlmModule module;
    private Listener listener;

    Llm(Job job) throws IOException {
      this.job = job;
      media = job.media == null ? null : new MediaInput(job.media);
      LlmModuleConfig.Builder builder =
          LlmModuleConfig.create()
              .modulePath(job.model)
              .tokenizerPath(job.llm.tokenizer)
              .temperature(0)
              // Never the default, which up to 1.4.1 is an empty path that aborts the process.
              .dataPath(job.dataFiles.isEmpty() ? null : job.dataFiles.get(0))
              // Here, since `generate` ignores its own count.
              .numBos(job.llm.numBos)
              .loadMode(loadMode(job));
      config = (media == null ? builder : builder.modelType(LlmModuleConfig.MODEL_TYPE_MULTIMODAL)).build();
    }

    @Override
    public void create() {
      module =
          job.dataFiles.size() > 1
              ? new LlmModule(
                  LlmModuleConfig.MODEL_TYPE_TEXT,
                  job.model,
                  job.llm.tokenizer,
                  0,
                  job.dataFiles,
                  job.llm.numBos,
                  0)
              : new LlmModule(config);
    }

    /** The constructor has just resized the pool to its own liking, and XNNPACK takes the pool in `load`. */
    @Override
    public boolean applyThreads() throws IOException {
      return job.threads > 0 && pool.resize(job.threads);
    }

    @Override
    public void load() {
      module.load();
    }

    @Override
    public void reset() {
      module.resetContext();
    }

    @Override
    public void listen(Listener next) {
      listener = next;
    }

    @Override
    public void prefillMedia() {
      media.prefill(module);
    }

    @Override
    public void generate(String prompt, int sequenceLength) {
      module.generate(prompt, sequenceLength, this, false, 0, job.llm.numBos, 0);
    }

    @Override
    public void stop() {
      module.stop();
    }

    @Override
    public void onResult(String piece) {
      listener.onPiece(piece);
    }

    @Override
    public void onStats(String json) {
      listener.onStats(json);
    }

    @Override
    public void onError(int code, String message) {
      // `generate` goes on to throw the same error.
    }
  }
}
