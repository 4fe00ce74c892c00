"""One measurement of a peer on a language model, printed as `ferry bench --json` would.

usage: language_peers.py PEER MODEL THREADS PREFILL DECODE CACHE_FOLDER
With DECODE 0, only the time from opening to the first token.
"""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

from worker import memory_bytes

Figures = dict[str, float]


def litert_lm(model: Path, threads: int, prefill: int, decode: int, cache: str) -> Figures:
    module = import_module("litert_lm")
    import_module("litert_lm._ffi")._get_lib()
    backend = module.Backend.CPU(thread_count=threads)
    start = time.perf_counter()
    if not decode:
        engine = module.Engine(str(model), backend, cache_dir=cache)
        session = engine.create_session(apply_prompt_template=False, max_output_tokens=1)
        session.run_prefill([" the" * prefill])
        session.run_decode()
        return {"open_to_first_token_ms": (time.perf_counter() - start) * 1e3}
    benchmark = module.Benchmark(
        str(model), backend, prefill_tokens=prefill, decode_tokens=decode, cache_dir=cache
    )
    result = benchmark.run()
    return {
        "prefill_tokens_per_s": result.last_prefill_tokens_per_second,
        "decode_tokens_per_s": result.last_decode_tokens_per_second,
    }


def llama_cpp(model: Path, threads: int, prefill: int, decode: int, _: str) -> Figures:
    c = import_module("llama_cpp.llama_cpp")
    numpy = import_module("numpy")
    c.llama_backend_init()
    start = time.perf_counter()
    path = bytes(model.with_suffix(".gguf"))
    loaded = c.llama_model_load_from_file(path, c.llama_model_default_params())
    settings = c.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = 1024, threads, threads
    context = c.llama_init_from_model(loaded, settings)
    vocabulary = c.llama_vocab_n_tokens(c.llama_model_get_vocab(loaded))

    def next_token(tokens: list[int]) -> int:
        ids = (c.llama_token * len(tokens))(*tokens)
        if c.llama_decode(context, c.llama_batch_get_one(ids, len(tokens))):
            raise RuntimeError("llama_decode failed")
        logits = c.llama_get_logits_ith(context, -1)
        return int(numpy.ctypeslib.as_array(logits, (vocabulary,)).argmax())

    prompt = [(7919 * i) % vocabulary for i in range(prefill)]
    next_token(prompt[:64])
    if not decode:
        return {"open_to_first_token_ms": (time.perf_counter() - start) * 1e3}
    c.llama_memory_clear(c.llama_get_memory(context), True)
    start = time.perf_counter()
    token = next_token(prompt)
    middle = time.perf_counter()
    for _step in range(decode):
        token = next_token([token])
    return {
        "prefill_tokens_per_s": prefill / (middle - start),
        "decode_tokens_per_s": decode / (time.perf_counter() - middle),
    }


PEERS = {"LiteRT-LM": litert_lm, "llama.cpp": llama_cpp}

if __name__ == "__main__":
    peer, file, *counts, folder = sys.argv[1:]
    thread_count, prompt_length, reply_length = map(int, counts)
    figures = PEERS[peer](Path(file), thread_count, prompt_length, reply_length, folder)
    print(json.dumps(figures | {"peak_rss_bytes": memory_bytes()["VmHWM:"]}))
