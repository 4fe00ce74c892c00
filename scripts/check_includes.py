"""Checks which parts of Ferry include which, as docs/architecture.md lays down."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "core/include"
CORE = ("core", "backends/builtin")
BASE = (PUBLIC, "core/base")
GRAPH = (*BASE, "core/graph")
ABI = tuple(f"{PUBLIC}/ferry/{name}.h" for name in ("backend", "operators", "types"))
# The first path that holds a file says what that file may include.
ALLOWED = {
    PUBLIC: (PUBLIC,),
    "core/base": BASE,
    "core/graph": (*GRAPH, "core/reference"),
    "core/reference": (*GRAPH, "core/reference"),
    "core/format": (*GRAPH, "core/format"),
    "core/plugin": (*GRAPH, "core/plugin", "backends/builtin"),
    "core/compile": (*GRAPH, "core/plugin", "core/compile", "backends/builtin"),
    "core": CORE,
    "backends/builtin": (*GRAPH, "core/reference", "core/plugin", "backends/builtin"),
    "backends/common": (*ABI, "backends/common"),
    "backends/cpu/interface": (*ABI, "backends/common", "backends/cpu/interface"),
    "backends/train": (*ABI, "backends/common", "backends/cpu/interface", "backends/train"),
    "backends/cpu": (*ABI, "backends/common", "backends/cpu"),
    "backends/opencl": (*ABI, "backends/opencl"),
    "cli": (PUBLIC, "cli"),
    "examples/picture.c": (PUBLIC, "examples", "cli"),
    "examples": (PUBLIC, "examples"),
    "python": (PUBLIC, "python"),
}
SEARCHED = (PUBLIC, "core", "backends", "cli")


def resolve(source: Path, name: str) -> Path | None:
    folders = [source.parent, *(ROOT / folder for folder in SEARCHED)]
    return next((path.resolve() for f in folders if (path := f / name).is_file()), None)


def faults_in(source: Path, allowed: tuple[str, ...]) -> list[str]:
    names = re.findall(r'^\s*#\s*include\s*["<]([^">]+)', source.read_text(), re.MULTILINE)
    return [
        f"{source.relative_to(ROOT)} may not include {target.relative_to(ROOT)}"
        for name in names
        if (target := resolve(source, name))
        and not any(target.is_relative_to(ROOT / folder) for folder in allowed)
    ]


def main() -> int:
    rules: dict[Path, tuple[str, ...]] = {}
    for folder, allowed in ALLOWED.items():
        path = ROOT / folder
        for source in [path] if path.is_file() else path.rglob("*.[ch]"):
            rules.setdefault(source, allowed)
    faults = [fault for source in sorted(rules) for fault in faults_in(source, rules[source])]
    print("\n".join(faults) or f"includes: {len(rules)} files keep to the rules")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
