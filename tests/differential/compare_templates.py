"""Compares Ferry's chat templates with Jinja, set up as transformers sets it up.

    compare_templates.py build/tests/text_probe [--tokenizer FILE] [TEMPLATE...]

Without templates, it uses its own.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from compare_tokenizers import byte_level
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Scope
from jinja2.sandbox import ImmutableSandboxedEnvironment
from text_probe import Json, awkward_strings, count_faults
from tokenizers import Tokenizer, pre_tokenizers

SNIPPETS = Path(__file__).with_name("template_snippets.txt")
CHATS = (
    "{{ bos_token }}{% for m in messages %}<s>{{ m.role }}\n{{ m.content|trim }}</s>\n{% endfor %}",
    "{% for m in messages %}{{ m.role.title() + ': ' + m.content.split('o')[-1] }}{% endfor %}",
    "{{ messages | tojson(indent=2) }}{{ tools | tojson(true) }}{{ eos_token }}{{ messages }}",
    "{% for m in messages[::-1] %}{{ m.content.split() }}{{ m.content.splitlines() }}"
    "{{ m.content[1:-1:2] }}{{ m.content | length }}{{ m.content | indent(1) }}{% endfor %}",
)
PLACE = {"type": "string", "description": "Where <to> look", "enum": ["here", "there"]}
DAYS = {"type": "array", "items": {"type": "number"}, "default": [1.5, 2]}
SCHEMA = {"type": "object", "properties": {"place": PLACE, "days": DAYS}, "required": ["place"]}
TOOL = {"name": "weather", "description": "It's the forecast", "parameters": SCHEMA}
CALL = {"name": "weather", "arguments": {"place": "Köln", "days": [1, 2.5], "far": False}}


class Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


JINJA = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
)
JINJA.filters["tojson"] = to_json
JINJA.globals.update(raise_exception=refuse, strftime_now=time.strftime)


def conversations(count: int) -> Iterator[tuple[list[Json], Json]]:
    chance = random.Random(5)
    texts = iter(awkward_strings(8 * count, 6))
    for index in range(count):
        roles = ["system"] * (index % 2) + (["user", "assistant"] * 3)[: chance.randint(1, 5)]
        messages: list[Json] = [{"role": role, "content": next(texts)} for role in roles]
        variables: Json = {"enable_thinking": index % 8 == 0} if index % 4 == 0 else {}
        if index % 5 == 3:
            variables["tools"] = [{"type": "function", "function": TOOL}]
        if index % 5 == 3 and roles[-1] == "user":
            calls = [{"id": "abcdefghi", "type": "function", "function": CALL}]
            messages.append({"role": "assistant", "content": "", "tool_calls": calls})
            messages.append({"role": "tool", "content": next(texts), "tool_call_id": "abcdefghi"})
        elif index % 3 == 0 and roles[-1] == "assistant":
            messages[-1]["reasoning_content"] = next(texts)
        yield messages, variables


def chat_cases(source: str, peer: Any, count: int) -> Iterator[tuple[Json, Json]]:
    names = {"bos_token": peer.id_to_token(1), "eos_token": peer.id_to_token(2)}
    try:
        template = JINJA.from_string(source)
    except Exception:
        yield {"chat": []}, {"error": ...}
        return
    for index, (messages, variables) in enumerate(conversations(count)):
        prompt = index % 3 != 0
        chat = [{**message, "fields": json.dumps(message)} for message in messages]
        request = {"chat": chat, "prompt": prompt, "variables": json.dumps(variables)}
        given = {"tools": None, "documents": None, **names, **variables}
        try:
            text = template.render(messages=messages, add_generation_prompt=prompt, **given)
        except Exception:
            yield request, {"error": ...}
            continue
        tokens = peer.encode(text, add_special_tokens=False).ids
        while tokens[:2] == [1, 1]:  # Ferry never gives the start token twice
            del tokens[0]
        yield request, {"text": text, "tokens": tokens}


def spacings(count: int) -> Iterator[str]:
    """Every kind of tag, with every kind of white space and of control over it."""
    chance = random.Random(7)
    tags = ("{{< 1 >}}", "{%< set a = 1 >%}", "{#< a >#}", "{%< raw %}\n {{ \n {%< endraw >%}")
    gaps = ("", " ", "\n", "\n  ", " \t", "\r\n", "\n\n", "a", "a ", "\xa0", "{ ")
    for _ in range(count):
        parts = [chance.choice(choices) for choices in (gaps, tags) * 3 + (gaps,)]
        signs = ("", "", "-", "+")
        yield "".join(chance.choice(signs) if c in "<>" else c for c in "".join(parts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe")
    parser.add_argument("templates", nargs="*", type=Path)
    parser.add_argument("--tokenizer", type=Path, help="whose tokens 1 and 2 start and end a text")
    arguments = parser.parse_intermixed_args()
    faults = total = 0
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.tokenizer or Path(folder, "tokenizer.json")
        if not arguments.tokenizer:
            path.write_text(json.dumps(byte_level([], [pre_tokenizers.ByteLevel()])))
        peer = Tokenizer.from_file(str(path))
        snippets = [*SNIPPETS.read_text().splitlines(), *spacings(400)]
        groups = {file.name: [(file.read_text(), 30)] for file in arguments.templates} or {
            "chats": [(source, 100) for source in CHATS],
            "snippets": [(source, 1) for source in snippets],
        }
        for name, sources in groups.items():
            cases = [
                ({**request, "template": source, "start": 1, "end": 2}, expected)
                for source, count in sources
                for request, expected in chat_cases(source, peer, count)
            ]
            faults += count_faults(name, arguments.probe, [{"open": str(path)}], cases)
            total += len(cases)
    print(f"templates: {faults} of {total} cases differ")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
