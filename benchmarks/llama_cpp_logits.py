"""Every position's logits from llama.cpp's library. Its llama-perplexity scores only half of each passage."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int32, c_void_p

import numpy as np


class Settings(ctypes.Structure):
    """Larger than llama_model_params and llama_context_params, whose defaults are only handed back."""

    _fields_ = (("words", ctypes.c_uint64 * 128),)


class Batch(ctypes.Structure):
    _fields_ = (
        ("n_tokens", c_int32), ("token", POINTER(c_int32)), ("embd", c_void_p), ("pos", c_void_p),
        ("n_seq_id", c_void_p), ("seq_id", c_void_p), ("logits", POINTER(c_bool)),
    )  # fmt: skip


LOGGER = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)
SILENT = LOGGER(lambda *_: None)
SIGNATURES = {
    "log_set": (None, LOGGER, c_void_p),
    "backend_init": (None,),
    "model_default_params": (Settings,),
    "context_default_params": (Settings,),
    "model_load_from_file": (c_void_p, c_char_p, Settings),
    "model_get_vocab": (c_void_p, c_void_p),
    "vocab_n_tokens": (c_int32, c_void_p),
    "init_from_model": (c_void_p, c_void_p, Settings),
    "set_n_threads": (None, c_void_p, c_int32, c_int32),
    "get_memory": (c_void_p, c_void_p),
    "memory_clear": (None, c_void_p, c_bool),
    "decode": (c_int32, c_void_p, Batch),
    "get_logits": (POINTER(c_float), c_void_p),
    "free": (None, c_void_p),
    "model_free": (None, c_void_p),
}
"""From llama.h: each function's result, and then its arguments."""


def of_passages(prefix, path, passages):
    """An array for each passage, which is one batch from an empty cache.

    A build with BLAS then keeps the activations in float32, which is slightly in llama.cpp's favour.
    """
    library = ctypes.CDLL(
        str(next(p for p in (prefix / "lib").glob("libllama.*") if p.suffix in (".so", ".dylib")))
    )
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, f"llama_{name}")
        function.restype, function.argtypes = result, arguments
    library.llama_log_set(SILENT, None)
    library.llama_backend_init()
    model = library.llama_model_load_from_file(bytes(path), library.llama_model_default_params())
    assert model, f"llama.cpp cannot load {path}"
    context = library.llama_init_from_model(model, library.llama_context_default_params())
    library.llama_set_n_threads(context, 1, 1)
    vocabulary, found = library.llama_vocab_n_tokens(library.llama_model_get_vocab(model)), []
    for passage in passages:
        library.llama_memory_clear(library.llama_get_memory(context), True)
        count = len(passage)
        batch = Batch(count, (c_int32 * count)(*passage), logits=(c_bool * count)(*[True] * count))
        assert library.llama_decode(context, batch) == 0
        found.append(np.ctypeslib.as_array(library.llama_get_logits(context), (count, vocabulary)).copy())
    library.llama_free(context)
    library.llama_model_free(model)
    return found
