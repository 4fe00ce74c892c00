"""Times language models beside LiteRT-LM and llama.cpp, whose .gguf lies beside each model."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from language_peers import PEERS, Figures
from report import table, times

HERE = Path(__file__).resolve().parent
RUNTIMES = ("Ferry", *PEERS)
SHORT_PROMPT = 12
Rounds = dict[str, list[Figures]]


def measure(
    runtime: str, build: Path, model: Path, threads: int, prefill: int, decode: int, cache: str
) -> Figures:
    command: list[object] = [sys.executable, HERE / "language_peers.py", runtime, model]
    command += [threads, prefill, decode, cache]
    if runtime == "Ferry":
        command = [build / "bin" / "ferry", "bench", model, "--json", "--threads", threads]
        command += ["--prefill", prefill, "--decode", decode or 1, "--runs", 1]
        command += ["--warmup", 1 if decode else 0]
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "FERRY_CACHE": cache},
        check=False,
    )
    if done.returncode:
        sys.exit(f"{runtime} failed on {model}:\n{done.stderr[-2000:]}")
    figures: Figures = json.loads(done.stdout)
    return figures


def drop_from_memory(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_starts(given: argparse.Namespace, model: Path, threads: int) -> tuple[Rounds, Rounds]:
    """Cold, with the model on the disk and no cache of packed weights; and then warm."""
    cold: Rounds = {runtime: [] for runtime in RUNTIMES}
    warm: Rounds = {runtime: [] for runtime in RUNTIMES}
    for runtime in RUNTIMES * given.rounds:
        drop_from_memory(model)
        drop_from_memory(model.with_suffix(".gguf"))
        with tempfile.TemporaryDirectory(dir=model.parent) as cache:
            for rounds in cold, warm:
                figures = measure(runtime, given.build, model, threads, SHORT_PROMPT, 0, cache)
                rounds[runtime].append(figures)
    return cold, warm


def time_tokens(given: argparse.Namespace, model: Path, threads: int) -> Rounds:
    rounds: Rounds = {runtime: [] for runtime in RUNTIMES}
    with tempfile.TemporaryDirectory(dir=model.parent) as cache:
        for runtime in RUNTIMES:
            measure(runtime, given.build, model, threads, SHORT_PROMPT, 0, cache)
        for runtime in RUNTIMES * given.rounds:
            rounds[runtime].append(
                measure(runtime, given.build, model, threads, given.prefill, given.decode, cache)
            )
    return rounds


def cells(rounds: Rounds, key: str, unit: float = 1) -> list[str]:
    """Each runtime's median, and for a peer the median of Ferry's figure over its own."""
    ours = [figures[key] for figures in rounds["Ferry"]]
    row = [f"{median(ours) / unit:.0f}"]
    for peer in PEERS:
        theirs = [figures[key] for figures in rounds[peer]]
        ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
        row.append(f"{median(theirs) / unit:.0f} ({times(ratio)})")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=64)
    given = parser.parse_args()
    rows = []
    for model in given.models:
        for threads in given.threads:
            tokens = time_tokens(given, model, threads)
            cold, warm = time_starts(given, model, threads)
            for what, row in {
                "prefill, tokens a second": cells(tokens, "prefill_tokens_per_s"),
                "decode, tokens a second": cells(tokens, "decode_tokens_per_s"),
                "peak memory, MiB": cells(tokens, "peak_rss_bytes", 2**20),
                "first token when cold, ms": cells(cold, "open_to_first_token_ms"),
                "first token when warm, ms": cells(warm, "open_to_first_token_ms"),
            }.items():
                rows.append([model.stem, str(threads), what, *row])
    print(table(["model", "threads", "what", *RUNTIMES], rows))


if __name__ == "__main__":
    main()
