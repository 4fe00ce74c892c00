"""Puts requests to tests/tokenizer/probe, and makes the awkward strings that they hold."""

# ruff: noqa: RUF001, SIM905

import json
import random
import subprocess
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

# The libraries know different versions of Unicode, so these are all from version 9 or earlier.
FRAGMENTS = (
    *"the quick brown fox Hello WORLD tokenization camelCase snake_case unbelievable".split(),
    *"'s 'S 'll 'LL n't 're 'd 've 'm ' \" . , ! ? ... -- ## #1 <0x41> </w> $ ^ ` _ \\ [ ]".split(),
    *"0 7 42 123 1234567 3.14 ²³ ½ ٣٤ Ⅷ ①".split(),
    *"é ñ ß ſ İ ı ǅ ΟΔΟΣ Привет שלום مرحبا नमस्ते ภาษาไทย 한국어 日本語 中文。 ｶﾞ Ａ ﬁ ™ ㍿ ﷺ".split(),
    *"😀 👍🏽 🇫🇷 𝒳 𠀀 ▁ ▁▁ Ġ “ ” — … € do not".split(),
    *(" ", " ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\v", "\f"),
    *"\0\x01\x1c\x7f\x85\xa0\xad\u180e\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd\ue000\U0010ffff",
    *(
        "e\u0301",
        "\u0301",
        "a\u0323\u0307",
        "a\u0307\u0323",
        "\u212b",
        "\u0344",
        "\u0958",
        "\u212a",
    ),
    *("\u1100\u1161\u11a8", "\uac00\u11a7", "\u09c7\u09be", "👩\u200d👩\u200d👧", "\u0338"),
)
BLOCKS = ((0x20, 0x24F), (0x300, 0x36F), (0x400, 0x4FF), (0x1E00, 0x1EFF), (0x3041, 0x3096))


def awkward_strings(count: int, seed: int, names: Sequence[str] = ()) -> list[str]:
    chance = random.Random(seed)

    def fragment() -> str:
        roll = chance.random()
        if roll < 0.1 and names:
            name = chance.choice(names)
            return name if roll < 0.08 else name[:-1]
        if roll < 0.2:
            return chr(chance.randint(*chance.choice(BLOCKS)))
        if roll < 0.35:
            return " "
        return chance.choice(FRAGMENTS) * (chance.randint(2, 40) if roll > 0.98 else 1)

    return ["".join(fragment() for _ in range(chance.randint(0, 14))) for _ in range(count)]


def ask(probe: str, requests: Sequence[Json]) -> list[Json]:
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    done = subprocess.run([probe], input=lines.encode(), stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def count_faults(name: str, probe: str, setup: list[Json], cases: list[tuple[Json, Json]]) -> int:
    """Each case is a request, and the members that its reply must have; `...` is any value."""
    replies = ask(probe, setup + [request for request, _ in cases])[len(setup) :]
    faults = [
        (request, expected, reply)
        for (request, expected), reply in zip(cases, replies, strict=True)
        if not all(key in reply and (v is ... or v == reply[key]) for key, v in expected.items())
    ]
    for request, expected, reply in sorted(faults, key=lambda fault: len(str(fault[0])))[:3]:
        print(f"{name}: {request!a}\n  expected {expected!a}\n  but got  {reply!a}")
    if faults:
        print(f"{name}: {len(faults)} of {len(cases)} differ")
    return len(faults)
