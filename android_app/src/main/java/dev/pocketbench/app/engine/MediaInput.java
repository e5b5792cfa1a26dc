package dev.pocketbench.app.engine;

import dev.pocketbench.app.core.Job;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.pytorch.executorch.extension.llm.LlmModule;

/** An image or a sound, read ahead of any timer into the form that `LlmModule` takes. */
final class MediaInput {
  private final Job.Media media;
  private ByteBuffer image;
  private float[] floatSound;
  private byte[] byteSound;

  MediaInput(Job.Media media) throws IOException {
    this.media = media;
    ByteBuffer data = media.tensor.read(Job.Input.WHOLE);
    long count = (long) media.sizes[0] * media.sizes[1] * media.sizes[2];
    // The runtime would read past the end of a sound that is too short.
    if (count <= 0 || data.remaining() != count * (media.isFloat ? 4 : 1)) {
      throw new IOException(media.tensor.file + " does not have the size of its shape");
    }
    if (media.isImage) {
      image = data;
    } else if (media.isFloat) {
      floatSound = new float[(int) count];
      data.asFloatBuffer().get(floatSound);
    } else {
      byteSound = new byte[(int) count];
      data.get(byteSound);
    }
  }

  /** Each call runs the decoder too, so its time is not the encoder's. */
  void prefill(LlmModule module) {
    int[] sizes = media.sizes;
    if (!media.textBefore.isEmpty()) {
      module.prefillPrompt(media.textBefore);
    }
    if (floatSound != null) {
      module.prefillAudio(floatSound, sizes[0], sizes[1], sizes[2]);
    } else if (byteSound != null) {
      module.prefillAudio(byteSound, sizes[0], sizes[1], sizes[2]);
    } else if (media.isFloat) {
      module.prefillNormalizedImage(image, sizes[2], sizes[1], sizes[0]);
    } else {
      module.prefillImages(image, sizes[2], sizes[1], sizes[0]);
    }
  }
}
