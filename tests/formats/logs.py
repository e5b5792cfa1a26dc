"""Logs of other programs, model-written after their sources. The figures are invented."""

LLAMA_PERF = """build: 6100 (9c8d7e6f) with clang for aarch64-linux-android
llama_model_load_from_file_impl: using device Vulkan0 (Adreno 750) - 7000 MiB free
llama_model_loader: loaded meta data with 30 key-value pairs and 147 tensors from /m/tiny.gguf (version V3)
print_info: file type   = Q4_0
load_tensors: offloaded 17/17 layers to GPU
system_info: n_threads = 4 (n_threads_batch = 4) / 8 | CPU : NEON = 1 |
generate: n_ctx = 4096, n_batch = 2048, n_predict = 96, n_keep = 1
Once upon a time
llama_perf_sampler_print:    sampling time =      40.00 ms /   120 runs   (    0.33 ms per token)
llama_perf_context_print:        load time =    1810.42 ms
llama_perf_context_print: prompt eval time =     500.00 ms /    24 tokens (   20.83 ms per token)
llama_perf_context_print:        eval time =    7600.00 ms /    95 runs   (   80.00 ms per token)
llama_perf_context_print:       total time =    8190.55 ms /   119 tokens
"""

LLAMA_SERVER = """slot print_timing: id  0 | task 0 |
prompt eval time =     250.00 ms /    10 tokens (   25.00 ms per token,    40.00 tokens per second)
       eval time =    2000.00 ms /    50 tokens (   40.00 ms per token,    25.00 tokens per second)
      total time =    2250.00 ms /    60 tokens
"""

LITERT_LM = """I0000 00:00:1.0 77 litert_lm_lib.cc:133] Model path: /data/local/tmp/gemma.litertlm
I0000 00:00:1.0 77 litert_lm_lib.cc:137] Choose backend: cpu
number_of_threads: 4
I0000 00:00:9.0 77 litert_lm_lib.cc:431] BenchmarkInfo:
  Init Phases (2):
    - Init Executor: 1904.10 ms
    - Init Total: 1905.60 ms
    Total init time: 3809.70 ms
  Time to first token: 0.45 s
  Prefill Turns (Total 1 turns):
    Prefill Turn 1: Processed 64 tokens in 400ms duration.
      Prefill Speed: 160.00 tokens/sec.
  Decode Turns (Total 1 turns):
    Decode Turn 1: Processed 250 tokens in 1m2.5s duration.
      Decode Speed: 4.00 tokens/sec.
I0000 00:00:9.0 77 litert_lm_lib.cc:500] Peak system ram usage: 1500.5MB.
"""

LITERT_LM_SINK = """Benchmark flags: benchmark_prefill_tokens=64,benchmark_decode_tokens=32,backend=gpu
Init Total: 900.00 ms
Time to first token: 0.25 s
Prefill speed turn 0: 320.00 tk/s
Decode speed turn 0: 20.00 tk/s
"""

ONNX = """Setting intra_op_num_threads to 2
Session creation time cost: 0.125 s
First inference time cost: 40 ms
Total inference time cost: 0.625 s
Total inference requests: 20
Average inference time cost total: 31.250000 ms
Total inference run time: 0.6261 s
Number of inferences per second: 31.9438
Peak working set size: 104857600 bytes
Avg CPU usage:74
Peak working set size:104857600
P50 Latency: 0.031 s
P90 Latency: 0.0625 s
"""

LITERT = """INFO: STARTING!
INFO: Log parameter values verbosely: [0]
INFO: Num threads: [4]
INFO: Graph: [/data/local/tmp/mv2.tflite]
INFO: Signature to run: []
INFO: Use gpu: [1]
INFO: Loaded model /data/local/tmp/mv2.tflite
INFO: Explicitly applied GPU delegate, and the model graph will be completely executed by the delegate.
INFO: Initialized session in 1500ms.
INFO: count=60 first=9000 curr=7900 min=7800 max=9000 avg=8000 std=150
INFO: count=130 first=7400 curr=7600 min=7300 max=7900 avg=7500.25 std=90
INFO: Inference timings in us: Init: 1500000, First inference: 9000, Warmup (avg): 8000, Inference (avg): 7500.25
"""  # noqa: E501

LITERT_OPTIONS = """==============Summary of All Runs w/ Different Performance Options==============
INFO:                   gpu-fp16: count=50 first=9300 curr=8200 min=8100 max=9300 avg=7500.25 std=205
INFO:                gpu-default: count=50 curr=9000(all same)
INFO: cpu w/ 2 threads (xnnpack): count=50 first=15200 curr=14100 min=13900 max=16000 avg=14320.5 std=420
"""

EXECUTOR = """I 00:00:00.001 executorch:executor_runner.cpp:150] Resetting threadpool with num threads = 4
I 00:00:00.004 executorch:executor_runner.cpp:166] Model file /data/edges.pte is loaded.
I 00:00:00.004 executorch:executor_runner.cpp:175] Using method encode
I 00:00:00.061 executorch:executor_runner.cpp:251] Model loaded in 57.500000 ms.
I 00:00:00.312 executorch:executor_runner.cpp:286] Model executed successfully 20 time(s) in 250.000000 ms.
"""

QNN = """I 00:00:00.000 executorch:qnn_executor_runner.cpp:160] Model file edges.pte is loaded.
I 00:00:00.331 executorch:qnn_executor_runner.cpp:619] 50 inference took 200.000000 ms, avg 4.000000 ms
I 00:00:00.332 executorch:qnn_executor_runner.cpp:663] Total 1 inference took 200.000000 ms, avg 200.000000 ms
"""

STATS_BLOCK = """I 00:00:06.100101 executorch:stats.h:104] \tPrompt Tokens: 10    Generated Tokens: 40
I 00:00:06.100112 executorch:stats.h:110] \tModel Load Time:\t\t0.800000 (seconds)
I 00:00:06.100120 executorch:stats.h:120] \tTotal inference time:\t\t2.500000 (seconds)\t\t Rate: \t16.0
I 00:00:06.100127 executorch:stats.h:128] \t\tPrompt evaluation:\t0.500000 (seconds)\t\t Rate: \t20.0
I 00:00:06.100140 executorch:stats.h:147] \tTime to first generated token:\t0.510000 (seconds)
"""

ANDROIDX = """FeedBenchmark_coldStart[mode=full]
timeToInitialDisplayMs   min 1,010.5,   median 1,048.2,   max 1,130.9
Traces: Iteration 0 1 2
FeedBenchmark_scroll
frameOverrunMs   P50   -5.9,   P90    7.0,   P95   20.1,   P99   64.4
"""

MNN = """| model | modelSize  | backend | threads | precision | llm_demo | speed(tok/s) | loadingTime(s) |
| ----- | ---------: | ------- | ------: | --------- | -------- | -----------: | -------------: |
| demo  | 402.15 MiB | CPU | 4 | Low | prompt=64<br>decode=32 | 611.40 ± 9.02<br>84.25 ± 1.37 | 1.50 ± 0.01 |
"""

EVERY = {name.lower(): log for name, log in dict(globals()).items() if name.isupper()}
