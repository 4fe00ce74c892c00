"""Reads what blocks.c has counted, and estimates each block's cycles with llvm-mca."""

import bisect
import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

LLVM = os.environ.get("LLVM_SUFFIX", "-19")
MULTIPLY = re.compile(r"(fml[as]|fmul|[su]dot|[su]mmla|[su]mlal2?|[su]mull2?)\s+v")
BRANCH = re.compile(r"(b|bl|br|blr|ret|b\.\w+|cbn?z|tbn?z)(\s|$)")
IN_ORDER = {"cortex-a55", "cortex-a510"}
TURNS = 20


@dataclass
class Block:
    address: int
    count: int
    length: int
    code: bytes
    function: str = ""
    lines: list[str] = field(default_factory=list)
    cycles: float = 0  # of one turn
    least_cycles: float = 0  # that its multiplications alone would take

    @property
    def instructions(self) -> int:
        return self.count * self.length

    @property
    def is_loop(self) -> bool:
        return self.lines[-1].endswith(f"#{4 - 4 * self.length}")


def llvm(tool: str, *arguments: str, text: str = "") -> str:
    command = [f"llvm-{tool}{LLVM}", *arguments]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


@cache
def symbols(library: str) -> list[tuple[int, str]]:
    listed = llvm("nm", "--defined-only", "--numeric-sort", library)
    return [(int(at, 16), name) for at, name in re.findall(r"(?m)^(\w+) [tT] ([^$].*)", listed)]


def function_at(address: int, maps: list[list[str]]) -> str:
    """Other libraries than Ferry's are stripped, or built otherwise, and are named as a whole."""
    for span, _, offset, _, _, *path in maps:
        begin, end = (int(at, 16) for at in span.split("-"))
        if begin <= address < end and path:
            known = symbols(path[0]) if "libferry" in path[0] else []
            index = bisect.bisect(known, (address - begin + int(offset, 16) + 1, ""))
            return known[index - 1][1] if index else Path(path[0]).name
    return "?"


def join_at_pages(blocks: list[Block]) -> list[Block]:
    """qemu also ends a block at the end of a page, which may be in the middle of a loop."""
    by_address = {block.address: block for block in blocks}
    for block in blocks:
        end = block.address + len(block.code)
        rest = by_address.get(end)
        if end % 4096 == 0 and rest and rest.count >= block.count:
            rest.count -= block.count
            block.length += rest.length
            block.code += rest.code
    return [block for block in blocks if block.count]


def read_blocks(path: Path) -> list[Block]:
    """From the one that runs the most instructions on."""
    rows = [line.split() for line in path.read_text().splitlines()]
    maps = [row[1:] for row in rows if row[0] == "map"]
    blocks = join_at_pages(
        [
            Block(int(row[1], 16), int(row[2]), int(row[3]), bytes.fromhex(row[4]))
            for row in rows
            if row[0] == "block"
        ]
    )
    for block in blocks:
        block.function = function_at(block.address, maps)
    return sorted(blocks, key=lambda block: -block.instructions)


def disassemble(blocks: list[Block]) -> None:
    code = " ".join(hex(byte) for block in blocks for byte in block.code)
    listed = llvm("mc", "--disassemble", "-triple=aarch64", "-mattr=+all", text=code)
    lines = iter(re.findall(r"(?m)^\s+([a-z].*?)\s*(?://.*)?$", listed))
    for block in blocks:
        block.lines = [next(lines) for _ in range(block.length)]


def for_model(line: str, core: str) -> str:
    """Works around what llvm-mca gets wrong."""
    if BRANCH.match(line):
        return "cbnz xzr, 0"  # It counts 100 cycles for a call.
    # It lets the A55 start two 128-bit float multiplications in a cycle, and not one.
    if core == "cortex-a55" and (
        found := re.match(r"(fml[as]|fmul)\s+(v\d+)\.(?:4s|8h), (v\d+)\S+ (v\d+)", line)
    ):
        name = "smull" if found[1] == "fmul" else "smlal"
        return f"{name} {found[2]}.4s, {found[3]}.4h, {found[4]}.4h"
    return line


def simulate(regions: list[list[str]], core: str) -> list[tuple[float, float]]:
    """The cycles of a turn of each as a loop, and those that its busiest unit needs."""
    text = "".join(
        "# LLVM-MCA-BEGIN\n"
        + "".join(for_model(line, core) + "\n" for line in lines or ["nop"])
        + "# LLVM-MCA-END\n"
        for lines in regions
    )
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-mattr=+lse", f"-iterations={TURNS}"]
    report = llvm("mca", *options, "-instruction-info=0", "-resource-pressure=0", text=text)
    found = re.findall(r"Total Cycles:\s+(\d+).*?RThroughput: (\S+)", report, re.DOTALL)
    return [(int(total) / TURNS, float(bound)) for total, bound in found]


def estimate(blocks: list[Block], core: str) -> float:
    """Fills in the blocks with 99.5% of the instructions, and returns the cycles of them all."""
    total, covered, hot = sum(block.instructions for block in blocks), 0, []
    for block in blocks:
        if covered < 0.995 * total:
            hot.append(block)
            covered += block.instructions
    disassemble(hot)
    whole = simulate([block.lines for block in hot], core)
    bare = simulate([list(filter(MULTIPLY.match, block.lines)) for block in hot], core)
    for block, (cycles, busiest), (_, bound) in zip(hot, whole, bare, strict=True):
        # Repeating a block that is no loop makes it wait for results that it never needs.
        block.cycles = cycles if block.is_loop or core in IN_ORDER else busiest
        block.least_cycles = bound if any(map(MULTIPLY.match, block.lines)) else 0
    return sum(block.count * block.cycles for block in hot) * total / covered
