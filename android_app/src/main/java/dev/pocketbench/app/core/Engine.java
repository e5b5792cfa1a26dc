package dev.pocketbench.app.core;

import java.io.File;
import java.io.IOException;
import java.util.List;

/** A runtime. The core owns the clock, so each method that it times does nothing but call the runtime. */
public interface Engine {
  /** Loads the runtime's library, and lists its delegates. */
  List<String> backends();

  /** The runtime's own code for this failure, or null. */
  Integer errorCode(Throwable failure);

  /** Applies the job's threads and, unless it is a score job, reads its inputs. Loads nothing. */
  TensorModel tensorModel(Job job) throws IOException;

  LanguageModel languageModel(Job job) throws IOException;

  interface TensorModel {
    void load();

    /** For a score job: the next calls take this slice of each input. */
    void readInputs(int slice) throws IOException;

    void call();

    /** Copies of the last call's outputs. */
    List<Output> outputs();

    /** False if this runtime was built without profiling. */
    boolean writeProfile(File file);
  }

  interface LanguageModel {
    void create();

    /** To be called between `create` and `load`. True if the job's thread count is now in force. */
    boolean applyThreads() throws IOException;

    void load();

    void reset();

    /** Reads the job's image or sound into the context, after the text that comes before it. */
    void prefillMedia();

    /** Greedy and without echo, until prompt and output together are `sequenceLength` tokens. */
    void generate(String prompt, int sequenceLength);

    /** Who hears of the following generations. */
    void listen(Listener listener);

    /** Safe to call from the listener. */
    void stop();
  }

  interface Listener {
    void onPiece(String piece);

    void onStats(String json);
  }
}
