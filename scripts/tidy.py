"""Runs clang-tidy once on every C file that git tracks. Usage: tidy.py BUILD [FILE]..."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# For files that only other builds compile.
PLAIN_COMMAND = (
    f"cc -std=gnu11 -D_GNU_SOURCE -I{ROOT}/core/include -I{ROOT}/core -I{ROOT}/backends "
    f"-I{ROOT} -I{ROOT}/backends/delegate -I{ROOT}/text -I{ROOT}/text/include "
    f'-I{ROOT}/cli -I{ROOT}/tests -DFERRY_BUILD_FOLDER=\\"build\\"'
)


def choose_commands(build: Path, files: list[Path]) -> list[dict[str, str]]:
    """A kernel file is compiled for each instruction set; it is checked for AVX2."""
    known: dict[str, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"] not in known or "CPU_LEVEL=avx2 " in entry["command"]:
            known[entry["file"]] = entry
    chosen = []
    for file in files:
        arm = "--target=aarch64-linux-gnu -march=armv8.2-a+fp16+dotprod+i8mm -DCPU_LEVEL=i8mm"
        extra = arm if file.name.endswith(("_i8mm.c", "_fp16.c")) else ""
        plain = {"directory": str(ROOT), "file": str(file)}
        plain["command"] = f"{PLAIN_COMMAND} {extra} -c {file}"
        chosen.append(known.get(str(file), plain))
    return chosen


def check(database: Path, file: Path) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(database), str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    tracked = subprocess.check_output(["git", "ls-files", "*.c"], cwd=ROOT, text=True).split()
    files = [Path(name).resolve() for name in sys.argv[2:]] or [ROOT / name for name in tracked]
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(choose_commands(build, files)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        passed = list(workers.map(lambda file: check(database, file), files))
    print(f"clang-tidy: {sum(passed)} of {len(files)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
