"""Language models: tokens, replies and conversations."""

import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Unpack

from ferry import _text_structs as structs
from ferry._fit import Guard
from ferry._handle import Handle, convert
from ferry._library import Error, Options, PathLike, Status, call, make_options
from ferry._session import Model

Ending = Literal["stop", "max_tokens", "capacity", "caller"]
ENDINGS: tuple[Ending, ...] = ("stop", "max_tokens", "capacity", "caller")


@functools.cache
def _library() -> ctypes.CDLL:
    """Loaded late, so that programs without a language model do not pay for it."""
    path = Path(__file__).parent / "lib" / "libferry_text.so"
    if not path.exists():
        raise Error("Ferry was built without its text library", Status.UNSUPPORTED)
    loaded = ctypes.CDLL(str(path))
    loaded.ferry_text_describe.restype = ctypes.POINTER(structs.Info)
    return loaded


@dataclass(frozen=True)
class Reply:
    """See ferry_reply."""

    text: str
    tokens: list[int]
    prompt_tokens: list[int]
    ending: Ending
    reused_tokens: int
    first_token_ms: float
    decode_ms: float


class Generation(TypedDict, total=False):
    """How to make a reply. What is left out is the model's own setting."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    seed: int
    stop: str | Sequence[str]
    ignore_model_stops: bool
    on_text: Callable[[str], object]


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _c_text(text: str) -> bytes:
    if "\0" in text:
        raise Error(f"{text!r} holds a NUL")
    return _utf8(text)


def _count(value: int, what: str) -> int:
    if not 0 <= value < 2**31:
        raise Error(f"{what} is {value}")
    return value


def _tokens(ids: ArrayLike) -> structs.Tokens:
    array = convert(ids, np.dtype(np.int32), "a token")
    if array.ndim != 1:
        raise Error(f"tokens are one sequence, not of the shape {array.shape}", Status.BAD_DATA)
    return structs.Tokens((ctypes.c_int32 * len(array)).from_buffer_copy(array.data), len(array))


def _list(tokens: structs.Tokens) -> list[int]:
    return tokens.ids[: tokens.count] if tokens.count else []


def _message(role: str, content: str) -> structs.Message:
    raw = _utf8(content)
    return structs.Message(_c_text(role), raw, len(raw))


def _sampling(own: structs.Sampling, how: Generation) -> structs.Sampling:
    narrows = "top_k" in how or "top_p" in how
    return structs.Sampling(
        how.get("temperature", own.temperature or float(narrows)),
        1 if how.get("top_p") == 0 else _count(how.get("top_k", own.top_k), "top_k"),
        how.get("top_p", own.top_p),
        how.get("seed", own.seed),
    )


class LanguageModel(Handle):
    """A .litertlm or .task, or a .tflite with its tokenizer. It has one cache and conversation.

    It releases the GIL, and threads that share it take turns.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        *,
        tokenizer: PathLike | None = None,
        capacity: int = 0,
        variables: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        settings = structs.Options(
            ctypes.sizeof(structs.Options),
            None if tokenizer is None else os.fsencode(tokenizer),
            _count(capacity, "capacity"),
            None if variables is None else json.dumps(dict(variables)).encode(),
        )
        pointer = ctypes.c_void_p()
        arguments = map(ctypes.byref, (make_options(options), settings, pointer))
        call(_library().ferry_text_create, model._handle, *arguments)
        self._own(pointer, _library().ferry_text_destroy, model)
        self._locks: dict[int, AbstractContextManager[bool]] = {}
        self._is_replying = False
        self._info = structs.Info.from_buffer_copy(_library().ferry_text_describe(pointer).contents)

    def _turn(self) -> AbstractContextManager[bool]:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _call(self, name: str, *arguments: Any) -> None:
        call(getattr(_library(), f"ferry_text_{name}"), self._handle, *arguments)

    def close(self) -> None:
        with self._turn():
            if self._is_replying:
                raise Error("a reply is in progress")
            super().close()

    @property
    def vocabulary(self) -> int:
        """The number of logits."""
        return self._info.vocabulary

    @property
    def capacity(self) -> int:
        """The most tokens that a prompt and its reply may have."""
        return self._info.capacity

    def encode(self, text: str, *, controls: bool = False, start: bool = False) -> list[int]:
        """With `controls`, their names become control tokens. `start` adds the start token."""
        return self._encode(text, structs.CONTROLS * controls | structs.START * start)

    def _encode(self, text: str, flags: int) -> list[int]:
        raw, tokens = _utf8(text), structs.Tokens()
        with self._turn():
            self._call("encode", raw, ctypes.c_size_t(len(raw)), flags, ctypes.byref(tokens))
            return _list(tokens)

    def decode(self, tokens: ArrayLike, *, controls: bool = False) -> str:
        text = structs.String()
        with self._turn():
            self._call("decode", _tokens(tokens), structs.CONTROLS * controls, ctypes.byref(text))
            return ctypes.string_at(text.data, text.bytes).decode()

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The prompt that asks for a reply to these, each with its "role" and "content"."""
        made = [_message(message["role"], message["content"]) for message in messages]
        tokens = structs.Tokens()
        with self._turn():
            listed = (structs.Message * len(made))(*made)
            self._call("encode_chat", listed, len(made), ctypes.byref(tokens), None)
            return _list(tokens)

    def prefill(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """Puts the whole sequence in the cache, and gives the logits of the token after it."""
        logits = ctypes.POINTER(ctypes.c_float)()
        with self._turn():
            self._call("prefill", _tokens(tokens), ctypes.byref(logits))
            return np.ctypeslib.as_array(logits, (self.vocabulary,)).copy()

    def generate(self, prompt: str | ArrayLike, **how: Unpack[Generation]) -> Reply:
        """Continues tokens, or plain text after the start token, without any template."""
        if isinstance(prompt, str):
            prompt = self._encode(prompt, structs.START | structs.PROMPT)
        return self._reply(how, "generate", _tokens(prompt))

    def chat(self, message: str, **how: Unpack[Generation]) -> Reply:
        """Adds the message and its reply to the conversation."""
        raw = _utf8(message)
        return self._reply(how, "chat", raw, ctypes.c_size_t(len(raw)))

    def add_message(self, role: str, content: str) -> None:
        """Adds to the conversation without a reply, as for a "system" message."""
        with self._turn():
            self._call("add_message", _message(role, content))

    def reset(self) -> None:
        """Forgets the conversation, and empties the cache."""
        with self._turn():
            _library().ferry_text_reset(self._handle)

    def cancel(self) -> None:
        """From any thread, or from `on_text`: ends the reply in progress."""
        _library().ferry_text_cancel(self._handle)

    def _reply(self, how: Generation, name: str, *prompt: Any) -> Reply:
        for key in how.keys() - Generation.__annotations__.keys():
            raise TypeError(f"there is no option {key!r}")
        stop = how.get("stop", ())
        stops = [_c_text(text) for text in ([stop] if isinstance(stop, str) else stop)]
        on_text = how.get("on_text")

        def show(data: int, length: int) -> None:
            if on_text:
                on_text(ctypes.string_at(data, length).decode())

        # There always is a callback, since only then does Python get to notice Ctrl-C.
        guard = Guard(self.cancel)
        guarded = guard.wrap(show)
        generation = structs.Generation(
            ctypes.sizeof(structs.Generation),
            _count(how.get("max_tokens", 0), "max_tokens"),
            ctypes.pointer(_sampling(self._info.sampling, how)),
            (ctypes.c_char_p * (len(stops) + 1))(*stops),
            how.get("ignore_model_stops", False),
            structs.OnText(lambda _user, data, length: not guarded(data, length)),
        )
        pointer = ctypes.POINTER(structs.Reply)()
        with self._turn():
            was_replying, self._is_replying = self._is_replying, True
            try:
                with guard.signals():
                    self._call(name, *prompt, ctypes.byref(generation), ctypes.byref(pointer))
            finally:
                self._is_replying = was_replying
            if guard.exception:
                raise guard.exception
            made = pointer.contents
            return Reply(
                ctypes.string_at(made.text.data, made.text.bytes).decode(),
                _list(made.tokens),
                _list(made.prompt),
                ENDINGS[made.ending - 1],
                made.reused_tokens,
                made.first_token_ms,
                made.decode_ms,
            )
