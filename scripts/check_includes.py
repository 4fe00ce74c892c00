"""Checks which parts of Ferry include which, as docs/architecture.md lays down."""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "core/include"
# Each of the core's folders may include those before it.
CORE = (
    PUBLIC,
    "platform",
    "core/base",
    "core/graph",
    "core/reference",
    "core/builder",
    "core/format",
    "core/adapter",
    "core/unroll",
    "core/trainable",
    "core/plugin",
    "backends/builtin",
    "core/compile",
    "core/decoder",
    "core/exec",
    "core/train",
    "core/tune",
)
ABI = tuple(f"{PUBLIC}/ferry/{name}.h" for name in ("backend", "operators", "types"))
BACKEND = (*ABI, "platform")
# The first path that holds a file says what that file may include.
ALLOWED = {
    **{folder: CORE[: place + 1] for place, folder in enumerate(CORE)},
    "core": ("core", *CORE),
    "backends/common": (*BACKEND, "backends/common"),
    "backends/cpu/interface": (*BACKEND, "backends/common", "backends/cpu/interface"),
    "backends/train": (*BACKEND, "backends/common", "backends/cpu/interface", "backends/train"),
    "backends/cpu": (*BACKEND, "backends/common", "backends/cpu"),
    "backends/opencl": (*BACKEND, "backends/opencl"),
    "backends/delegate": (*BACKEND, "backends/delegate"),
    "compat/tflite": (PUBLIC, "platform", "backends/delegate/interface", "compat/tflite"),
    "text": (PUBLIC, "platform", "text"),
    "cli": (PUBLIC, "text/include", "cli"),
    "examples/picture.c": (PUBLIC, "examples", "cli"),
    "examples": (PUBLIC, "examples"),
    "python": (PUBLIC, "python"),
    "java": (PUBLIC, "text/include", "java"),
    "compat/onert": (PUBLIC, "platform", "compat/onert"),
}
SEARCHED = (PUBLIC, ".", "core", "backends", "cli", "text", "text/include")


def resolve(source: Path, name: str) -> Path | None:
    folders = [source.parent, *(ROOT / folder for folder in SEARCHED)]
    return next((path.resolve() for f in folders if (path := f / name).is_file()), None)


def included_by(source: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include\s*["<]([^">]+)', source.read_text(), re.MULTILINE)
    return [target for name in names if (target := resolve(source, name))]


def faults_in(source: Path, allowed: tuple[str, ...]) -> list[str]:
    return [
        f"{source.relative_to(ROOT)} may not include {target.relative_to(ROOT)}"
        for target in included_by(source)
        if not any(target.is_relative_to(ROOT / folder) for folder in allowed)
    ]


def cycles_in(sources: list[Path]) -> list[str]:
    """Between folders with the same parent, each of which stands for all that is below it."""
    needs: dict[Path, set[Path]] = defaultdict(set)
    for source in sources:
        for target in included_by(source):
            folders = zip(reversed(source.parents), reversed(target.parents), strict=False)
            fork = next(((ours, theirs) for ours, theirs in folders if ours != theirs), None)
            # The core and builtin, which is linked into it, are ordered by CORE.
            if fork and fork[0].parent != ROOT:
                needs[fork[0]].add(fork[1])
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = (str(folder.relative_to(ROOT)) for folder in reversed(error.args[1]))
        return [f"a cycle of folders: {' includes '.join(names)}"]
    return []


def main() -> int:
    rules: dict[Path, tuple[str, ...]] = {}
    for folder, allowed in ALLOWED.items():
        path = ROOT / folder
        for source in [path] if path.is_file() else path.rglob("*.[ch]"):
            rules.setdefault(source, allowed)
    faults = [fault for source in sorted(rules) for fault in faults_in(source, rules[source])]
    faults += cycles_in(sorted(rules))
    print("\n".join(faults) or f"includes: {len(rules)} files keep to the rules")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
