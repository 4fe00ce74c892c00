#!/usr/bin/env python3
"""Estimates the speed of models on Arm cores without having one. docs/arm.md has the method."""

import argparse
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from cycles import Block, estimate, read_blocks

HERE = Path(__file__).resolve().parent
# For each processor of qemu's: the models in llvm-mca of a little and a big core with its features.
CORES = {
    "cortex-a76": ["cortex-a55", "neoverse-n1"],
    "max": ["cortex-a510", "cortex-a710"],
    "cortex-a53": ["cortex-a55", "cortex-a57"],
    "cortex-a7": [],
}
PARTS = {"cortex-a53": 0xD03, "cortex-a55": 0xD05, "cortex-a76": 0xD0B, "cortex-a710": 0xD47}


def describe_core(root: Path, core: str) -> None:
    """LiteRT picks kernels by the core's name, and qemu would show it the files of the host."""
    files = {
        "proc/cpuinfo": "processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
        f"CPU variant\t: 0x2\nCPU part\t: {PARTS[core]:#x}\nCPU revision\t: 0\n",
        **{f"sys/devices/system/cpu/{name}": "0\n" for name in ("possible", "present", "online")},
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def count(command: list[str], models: list[Path], processor: str, folder: Path) -> list[Path]:
    """Runs the command under qemu, and returns a file of counts for each model."""
    plugin, prefix = folder / "blocks.so", folder / "counts"
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", HERE / "blocks.c", "-o", plugin], check=True)
    qemu = "qemu-aarch64" if CORES[processor] else "qemu-arm"
    options = ["-cpu", processor, "-plugin", f"{plugin},to={prefix}"]
    subprocess.run([qemu, *options, *command, *models], check=True)
    return [Path(f"{prefix}.{index}") for index in range(len(models))]


def print_details(blocks: list[Block], loops: int, shows_code: bool) -> None:
    shares: Counter[str] = Counter()
    for block in blocks:
        shares[block.function] += round(block.count * (block.cycles or block.length))
    total = shares.total()
    print("   ", ", ".join(f"{name} {part / total:.0%}" for name, part in shares.most_common(8)))
    for block in sorted(blocks, key=lambda block: -block.count * block.cycles)[:loops]:
        if block.cycles:
            print(
                f"    {block.count * block.cycles / total:4.0%} {block.function:28}"
                f"{block.length:4} instructions {block.cycles:6.1f} cycles"
                f" {block.least_cycles / block.cycles:4.0%} of the multiply rate"
            )
        if shows_code:
            print("".join(f"{'':12}{line}\n" for line in block.lines), end="")


def report(name: str, counts: Path, cores: list[str], arguments: argparse.Namespace) -> None:
    blocks = read_blocks(counts)
    print(f"{name}: {sum(block.instructions for block in blocks) / 1e6:.3f} M instructions")
    if arguments.loops and not cores:
        print_details(blocks, 0, False)
    for core in cores:
        print(f"  {core}: {estimate(blocks, core) / 1e6:.3f} M cycles")
        if arguments.loops:
            print_details(blocks, arguments.loops, arguments.code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    runtime = parser.add_mutually_exclusive_group(required=True)
    runtime.add_argument("--build", type=Path, help="an Arm build with the target bench_run_ferry")
    runtime.add_argument("--litert", type=Path, help="a root with arm64's Python and LiteRT")
    parser.add_argument("--processor", choices=CORES, default="cortex-a76")
    parser.add_argument("--core", choices=PARTS, default="cortex-a76", help="as LiteRT is told")
    parser.add_argument("--loops", type=int, default=0, help="list so many of the hottest blocks")
    parser.add_argument("--code", action="store_true", help="and their instructions")
    parser.add_argument("--keep", type=Path, help="a folder for the counts")
    arguments = parser.parse_args()
    if arguments.build:
        command = [str(arguments.build / "bench" / "run_ferry")]
    else:
        root = arguments.litert.resolve()
        describe_core(root, arguments.core)
        os.environ.update(QEMU_LD_PREFIX=str(root), OPENBLAS_NUM_THREADS="1")
        command = [str(root / "usr/bin/python3.11"), str(HERE / "run_litert.py")]
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        files = count(command, arguments.models, arguments.processor, folder)
        for model, counts in zip(arguments.models, files, strict=True):
            name = model.parent.name if model.stem == "model" else model.stem
            report(name, counts, CORES[arguments.processor], arguments)


if __name__ == "__main__":
    main()
