"""The lab's native layer: the real ExecuTorch runtime behind a Unix socket.

    python -m tests.lab.native SOCKET_PATH

The socket exists (mode 0666) before the runtime is imported, so a client may connect at once and wait.
Each connection gets a process of its own, with its own thread pool, and is served one request at a time:
open one for each module that must run in parallel. Closing a connection kills its process. A native abort
closes the connection. The server ends on SIGTERM, or when its parent does.

A frame, in both directions:

    u32 big-endian length | that many bytes of UTF-8 JSON | u32 big-endian length | that many raw bytes

A request is {"op": NAME, ...}. Its answer is {"ok": true, ...} or {"ok": false, "code": N, "message": TEXT},
where `code` is ExecuTorch's. Keys marked ? are optional. Paths are the client's, once `hello` has said how
to reach them.

    op            request                                   answer
    hello         root?: a prefix for every path, or        version, pid
                  "peer" for /proc/<client's pid>/root;
                  paths?: {prefix: replacement}, tried first
    backends                                                backends: [id]
    operators                                               operators: [name]
    threads       count? (absent or 0 only asks)            threads: the pool's size
    load          path, mode?: file|mmap|mlock,             handle, methods: [name]
                  data_files?: [path], etdump?: bool
    load_method   handle, method
    method_meta   handle, method                            inputs: [META], outputs: [META], backends: [id]
    execute       handle, method, inputs: [VALUE];          outputs: [VALUE]; raw bytes
                  raw bytes. With ones: true, the inputs
                  are made from the metadata instead.
                  Loads the method if need be.
    etdump        handle                                    written: bool; the ETDump as raw bytes
    destroy       handle (a module's or an LLM's)
    llm_create    path, tokenizer, data_files?: [path],     handle
                  multimodal?: bool
    llm_load      handle
    llm_prefill   handle, inputs: [INPUT], num_bos?;
                  raw bytes
    llm_generate  handle, prompt or inputs: [INPUT],        see below
                  max_new_tokens? (-1),
                  seq_len? (-1), echo? (false),
                  temperature? (0), num_bos?, num_eos?
    llm_reset     handle
    memory                                                  resident_bytes, peak_bytes: of this process, less
                                                            the idle interpreter's

VALUE is {"kind": "tensor", "dtype": "float32", "shape": [1, 3], "nbytes": 12}, {"kind": "int" | "double" |
"bool" | "string", "value": V} or {"kind": "none"}. The frame's raw bytes are the tensors' little-endian,
row-major data, one after another. A dtype is a NumPy name, or bfloat16. A double that is not finite is the
string "NaN", "Infinity" or "-Infinity". META is a tensor's VALUE, or {"kind": "other"}. A multimodal runner's
INPUT is {"kind": "text", "text": TEXT} or {"kind": "image" | "audio", "tensor": VALUE}.

During llm_generate the server sends {"event": "token"} for each piece, whose raw bytes may be part of a
character, and waits for {"op": "continue"} or {"op": "stop"}. So the client's callback runs inside the
runtime's, as on a phone. Then comes the answer, with `stats`: the runtime's JSON, as a string. As upstream,
a stop at the first token is lost unless it is repeated at the second.
"""
