package org.pytorch.executorch;

import static org.pytorch.executorch.ExecuTorchRuntime.checked;

import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import android.lab.Delegate;
import android.lab.Library;
import android.lab.Link;
import android.lab.Npu;
import android.lab.Phone;
import org.json.JSONArray;
import org.json.JSONObject;

public class Module {
  public static final int LOAD_MODE_FILE = 0;
  public static final int LOAD_MODE_MMAP = 1;
  public static final int LOAD_MODE_MMAP_USE_MLOCK = 2;

  private static final String[] MODES = {"file", "mmap", "mlock"};

  /** A destroyed module's connection, for the next to use: making one is the lab's cost, not a phone's. */
  private static Link spare;

  private long simulatedNs = Library.simulatedCallNs();
  private final List<Delegate> ofChipMakers = new ArrayList<>();
  private final String mode;
  private final boolean simulated = Phone.sensor("call_ms") != null;
  private final String noise = Phone.sensor("output_noise");
  private Link link;
  private int handle;
  private boolean called;

  private Module(String path, int loadMode) {
    mode = MODES[loadMode];
    for (Delegate delegate : Delegate.of(path)) {
      if (!delegate.id.equals("XnnpackBackend") && !delegate.id.equals("VulkanBackend")) {
        ofChipMakers.add(delegate);
      }
    }
    if (!simulated) {
      link = takeLink();
    } else if (isProgram(path)) {
      link = Library.connectForOutputs();
    }
    if (link != null) {
      JSONObject answer =
          link.ask(
              Link.message(
                  "load", "path", path, "mode", mode, "etdump", Library.PROFILES, "relabel", !ofChipMakers.isEmpty()));
      if (!answer.optBoolean("ok") && !fallBack()) {
        throw new ExecutorchRuntimeException(0x12, "Cannot get load module: " + answer.opt("message"));
      }
      handle = answer.optInt("handle");
    }
  }

  private static boolean isProgram(String path) {
    try (FileInputStream file = new FileInputStream(path)) {
      return new String(file.readNBytes(8), StandardCharsets.ISO_8859_1).endsWith("ET12");
    } catch (IOException error) {
      return false;
    }
  }

  /** Under `call_ms` any file is a model, so one that the real runtime cannot load is simulated after all. */
  private boolean fallBack() {
    if (!simulated && ofChipMakers.isEmpty()) {
      return false;
    }
    if (!simulated) {
      simulatedNs = 1_000_000; // No real NPU's code can run here, with or without `call_ms`.
    }
    link.close();
    link = null;
    return true;
  }

  /** As method.cpp, which reports only an error's code. */
  private void startDelegates(String method) {
    for (Delegate delegate : ofChipMakers) {
      if (!delegate.method.equals(method)) {
        continue;
      }
      String failed = "Failed to load method: " + method + " | nativeLog=";
      if (!Arrays.asList(Library.backends()).contains(delegate.id)) {
        throw new ExecutorchRuntimeException(0x20, failed + "Backend " + delegate.id + " is not registered.");
      }
      String fault = delegate.id.equals("QnnBackend") ? Npu.start(delegate) : null;
      if (fault != null) {
        throw new ExecutorchRuntimeException(0x1, failed + fault + " Init failed for backend QnnBackend: 0x1");
      }
      if (Phone.sensor("npu_call_ms") != null) {
        simulatedNs = (long) (Double.parseDouble(Phone.sensor("npu_call_ms")) * 1e6);
      }
    }
  }

  /** The lab's own. */
  public static synchronized Link takeLink() {
    Link link = spare != null ? spare : Library.connect();
    spare = null;
    return link;
  }

  public static Module load(String path, int loadMode, int numThreads) {
    ExecuTorchRuntime.validateFilePath(path, "model path");
    Library.threads = numThreads != 0 ? numThreads : Math.max(Library.CORES / 2, 1);
    return new Module(path, loadMode);
  }

  public synchronized void loadMethod(String method) {
    Library.note("load mode=" + mode + " threads=" + Library.threads);
    startDelegates(method);
    if (link != null) {
      link.ask(Link.message("threads", "count", Library.threads));
      JSONObject request = Link.message("load_method", "handle", handle, "method", method);
      JSONObject answer = link.ask(request);
      if (!answer.optBoolean("ok") && fallBack()) {
        return;
      }
      checked(answer, "Failed to load method: " + method);
      link.mirrorMemory();
    }
  }

  public synchronized EValue[] execute(String method, EValue... inputs) {
    long start = Library.begin();
    EValue[] outputs = link == null ? new EValue[] {EValue.from(1.0)} : forward(method, inputs);
    Library.finish(start, simulatedNs);
    return outputs;
  }

  private EValue[] forward(String method, EValue[] inputs) {
    JSONArray described = new JSONArray();
    List<ByteBuffer> raw = new ArrayList<>();
    for (EValue input : inputs) {
      described.put(input.describe());
      if (input.isTensor()) {
        raw.add(input.toTensor().bytes());
      }
    }
    JSONObject request =
        Link.message("execute", "handle", handle, "method", method, "inputs", described, "ones", inputs.length == 0);
    JSONObject answer = link.ask(request, raw.toArray(new ByteBuffer[0]));
    JSONArray results = checked(answer, "Execution failed for method: " + method).optJSONArray("outputs");
    EValue[] outputs = new EValue[results.length()];
    for (int i = 0; i < outputs.length; i++) {
      outputs[i] = EValue.read(results.optJSONObject(i), link.data);
      if (noise != null && outputs[i].isTensor() && outputs[i].toTensor().dtype() == DType.FLOAT) {
        FloatBuffer values = outputs[i].toTensor().bytes().asFloatBuffer();
        for (int at = 0; at < values.capacity(); at++) {
          values.put(at, values.get(at) + Float.parseFloat(noise) * (at % 3 - 1));
        }
      }
    }
    if (!called) {
      called = true;
      link.mirrorMemory();
    }
    return outputs;
  }

  public synchronized boolean etdump(String path) {
    if (!Library.PROFILES || link == null || !link.ask(Link.message("etdump", "handle", handle)).optBoolean("written")) {
      return false;
    }
    try (FileOutputStream file = new FileOutputStream(path)) {
      file.write(link.data.array());
      return true;
    } catch (IOException error) {
      return false;
    }
  }

  public void destroy() {
    if (link != null) {
      link.ask(Link.message("destroy", "handle", handle));
      synchronized (Module.class) {
        if (spare != null) {
          spare.close();
        }
        spare = link;
      }
    }
  }
}
