"""Training a language model's adapters on text and chats."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import Unpack

from ferry import _fit
from ferry import _structs as structs
from ferry._handle import Handle
from ferry._library import Error, Options, PathLike, call
from ferry._losses import Loss
from ferry._session import Model, exclusive
from ferry._text import LanguageModel, _count, _library, _message, _utf8
from ferry._text_structs import Message
from ferry._trainer import Trainer

Document = str | Sequence[Mapping[str, str]]
# A file's path; or a list of documents, each a text or the messages of a chat.
Documents = PathLike | Iterable[Document]


class Corpus(Handle):
    def __init__(self, model: LanguageModel, documents: Documents) -> None:
        pointer = ctypes.c_void_p()
        call(_library().ferry_corpus_create, model._handle, ctypes.byref(pointer))
        self._own(pointer, _library().ferry_corpus_destroy, model)
        if isinstance(documents, str | os.PathLike):
            call(_library().ferry_corpus_add_file, pointer, os.fsencode(documents))
            return
        for document in documents:
            self._add(document)

    def _add(self, document: Document) -> None:
        if isinstance(document, str):
            raw = _utf8(document)
            call(_library().ferry_corpus_add_text, self._handle, raw, ctypes.c_size_t(len(raw)))
        elif isinstance(document, Mapping):
            raise Error("a document is a string, or a list of messages")
        else:
            made = [_message(message["role"], message["content"]) for message in document]
            listed = (Message * len(made))(*made)
            call(_library().ferry_corpus_add_chat, self._handle, listed, len(made))

    def length(self, most: int) -> int:
        return int(_library().ferry_corpus_length(self._handle, most))

    def cut(self, trainer: Trainer) -> Any:
        data = ctypes.POINTER(structs.Dataset)()
        call(_library().ferry_corpus_cut, self._handle, trainer._handle, ctypes.byref(data))
        return data


class LanguageTrainer(Trainer):
    """Trains adapters of rank `lora` on the documents, and of a chat on the assistant's turns.

    A sample has at most `length` tokens: by default 256 of a text, and 2048 of a chat.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        documents: Documents,
        *,
        lora: int,
        lora_alpha: float = 0,
        length: int = 0,
        validation: Documents | None = None,
        optimizer: str = "adamw",
        learning_rate: float | None = None,
        weight_decay: float = 0,
        clip_norm: float = 0,
        loss: str | Loss = "cce",
        trainable: str | None = None,
        seed: int = 0,
        tokenizer: PathLike | None = None,
        variables: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._language = LanguageModel(model, tokenizer=tokenizer, variables=variables, **options)
        self._corpora = [
            Corpus(self._language, given) for given in (documents, validation) if given is not None
        ]
        self.length = max(corpus.length(_count(length, "length")) for corpus in self._corpora)
        super().__init__(
            model,
            loss,
            optimizer,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            clip_norm=clip_norm,
            lora=lora,
            lora_alpha=lora_alpha,
            trainable=trainable,
            seed=seed,
        )

    def _create(self, model: Model | PathLike | bytes, options: Options, training: Any) -> None:
        pointer = ctypes.c_void_p()
        create = _library().ferry_text_create_trainer
        call(create, self._language._handle, training, self.length, ctypes.byref(pointer))
        self._adopt(pointer, self._language)

    @exclusive
    def train(self, *, batch: int = 1, **how: Unpack[_fit.Loop]) -> list[float]:
        """Like fit(), on the documents. A loss is the mean over the tokens that are learned."""
        data, *held = (corpus.cut(self) for corpus in self._corpora)
        return self._loop(data, held[0] if held else None, _fit.Guard(self.cancel), batch, **how)
