"""Compares Ferry's tokens and decoded text with those of `tokenizers` and `sentencepiece`.

    compare_tokenizers.py build/tests/text_probe [--strings N] [FILE...]

Without files, it trains a tokenizer of each kind itself.
"""

import argparse
import io
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from text_probe import Json, ask, awkward_strings, count_faults
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

CORPUS = [text.replace("\0", "").replace("<0x", "") for text in awkward_strings(500, seed=1)]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
SPECIAL = ["<unk>", "<s>", "</s>"]
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
WORDS = r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = (r"\p{Han}+|\h\h", r" ?[^(\s|[.,!?])]+", r"\s*", r"^\S|\d{,2}$", r"[\u00e9\w]+")
BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")


def assemble(model: Any, normalizers: list[Any], splitters: list[Any], steps: list[Any]) -> Any:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = norm.Sequence(normalizers)
    tokenizer.pre_tokenizer = pre.Sequence(splitters)
    if steps:
        tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def train(tokenizer: Any, kind: Any, fallback: bool = False, **options: Any) -> Json:
    special = SPECIAL + BYTES * fallback
    trainer = kind(vocab_size=900, special_tokens=special, show_progress=False, **options)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(
        [AddedToken("<|left|>", lstrip=True), AddedToken("<|right|>", rstrip=True)]
    )
    tokenizer.add_tokens(
        [
            AddedToken("fox", single_word=True),
            AddedToken("Café", normalized=True),
            AddedToken("<think>", normalized=False),
            AddedToken("<think>>", normalized=False),
        ]
    )
    file: Json = json.loads(tokenizer.to_str())
    file["added_tokens"] = [a for a in file["added_tokens"] if a["content"] not in BYTES]
    if fallback:
        file["model"]["byte_fallback"] = True
    return file


def byte_level(normalizers: list[Any], splitters: list[Any], **options: Any) -> Json:
    tokenizer = assemble(models.BPE(**options), normalizers, splitters, [decoders.ByteLevel()])
    return train(tokenizer, trainers.BpeTrainer, initial_alphabet=pre.ByteLevel.alphabet())


def trained_files() -> Iterator[tuple[str, Json]]:
    spelled = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    old = byte_level([], [pre.Digits(individual_digits=True), pre.ByteLevel()])
    old["model"]["merges"] = [" ".join(pair) for pair in old["model"]["merges"]]
    yield "byte-level", old
    words = pre.Split(Regex(CONTRACTIONS + WORDS), "isolated")
    whole = byte_level([norm.NFC()], [words, spelled], ignore_merges=True)
    del whole["model"]["merges"][-200:]
    yield "ignore-merges", whole

    # Trained without cuts, its merges cross any border that a wrong split would leave out.
    uncut = Tokenizer.from_str(json.dumps(byte_level([], [spelled])))
    splitters = [pre.Punctuation("contiguous"), pre.Digits(), pre.CharDelimiterSplit("e")]
    splitters += [
        pre.Split(Regex(pattern), behavior, invert)
        for index, behavior in enumerate(BEHAVIORS)
        for pattern, invert in ((PATTERNS[index], False), (PATTERNS[index - 2], True))
    ]
    for index, splitter in enumerate(splitters):
        uncut.pre_tokenizer = pre.Sequence([splitter, spelled])
        yield f"split-{index}", json.loads(uncut.to_str())

    restore = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    for name, normalizers, splitters in (
        ("prepend", [norm.Prepend("▁"), norm.Replace(" ", "▁")], []),
        ("first", [], [pre.Metaspace(prepend_scheme="first", split=False)]),
    ):
        model = models.BPE(unk_token="<unk>", fuse_unk=True)
        tokenizer = assemble(model, normalizers, splitters, [*restore, decoders.Strip(" ", 1, 0)])
        yield f"fallback-{name}", train(tokenizer, trainers.BpeTrainer, True, limit_alphabet=120)

    model = models.BPE(unk_token="<unk>", end_of_word_suffix="</w>")
    normalizers = [norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Strip()]
    tokenizer = assemble(model, normalizers, [pre.Whitespace()], [decoders.BPEDecoder()])
    yield "suffix", train(tokenizer, trainers.BpeTrainer, end_of_word_suffix="</w>")
    model = models.BPE(unk_token="<unk>", continuing_subword_prefix="##", fuse_unk=True)
    tokenizer = assemble(model, [norm.NFD()], [pre.WhitespaceSplit()], [])
    yield "prefix", train(tokenizer, trainers.BpeTrainer, continuing_subword_prefix="##")

    model = models.WordPiece(unk_token="<unk>", max_input_chars_per_word=20)
    bert = assemble(
        model, [norm.BertNormalizer()], [pre.BertPreTokenizer()], [decoders.WordPiece()]
    )
    yield "wordpiece", train(bert, trainers.WordPieceTrainer)

    for name, first, fallback in (
        ("unigram", norm.Precompiled(charmap()), False),
        ("unigram-fallback", norm.NFKC(), True),
    ):
        normalizers = [first, norm.Replace(Regex(" {2,}"), " ")]
        steps = [decoders.ByteFallback()] * fallback + [decoders.Metaspace()]
        tokenizer = assemble(models.Unigram(), normalizers, [pre.Metaspace()], steps)
        yield name, train(tokenizer, trainers.UnigramTrainer, fallback, unk_token="<unk>")


def train_pieces(**options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=900,
        hard_vocab_limit=False,
        character_coverage=0.98,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    return model.getvalue()


def charmap() -> bytes:
    """The table of SentencePiece's default normalizer, which is the field after its name."""
    rest = train_pieces(model_type="char").partition(b"nmt_nfkc\x12")[2]
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(rest[:3]))
    return rest[3 : 3 + length]


def train_all(folder: Path) -> list[Path]:
    for name, file in trained_files():
        (folder / f"{name}.json").write_text(json.dumps(file))
    (folder / "unigram.model").write_bytes(train_pieces())
    exact = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    for name, options in (
        ("fallback", {"byte_fallback": True}),
        ("no-prefix", {"add_dummy_prefix": False, "user_defined_symbols": ["<turn>", "\n"]}),
    ):
        (folder / f"{name}.model").write_bytes(train_pieces(model_type="bpe", **exact, **options))
    return sorted(folder.iterdir())


def json_cases(path: Path, count: int) -> Iterator[tuple[Json, Json]]:
    peer = Tokenizer.from_file(str(path))
    added = peer.get_added_tokens_decoder()
    chance = random.Random(3)
    size, has_bytes = peer.get_vocab_size(), peer.token_to_id(BYTES[0]) is not None
    for text in awkward_strings(count, 2, [token.content for token in added.values()]):
        tokens = peer.encode(text, add_special_tokens=False).ids
        yield {"encode": text, "controls": True}, {"tokens": tokens}
        if not any(token in added and added[token].special for token in tokens):
            yield {"encode": text}, {"tokens": tokens}
        controls = chance.random() < 0.5
        for sequence in (tokens, [chance.randrange(size) for _ in range(4)]):
            decoded = peer.decode(sequence, skip_special_tokens=not controls)
            # `tokenizers` spoils a whole run of byte tokens for one bad byte, and Ferry only that.
            if sequence is tokens or not (has_bytes and "\ufffd" in decoded):
                yield {"decode": sequence, "controls": controls}, {"text": decoded}


class UpToTies(list[int]):
    """In a run such as "......", Unigram's cuts tie, and versions of the library round apart."""

    def __init__(self, peer: Any, tokens: list[int]) -> None:
        super().__init__(tokens)
        self.peer = peer

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, list)
        ours, theirs = ("".join(self.peer.id_to_piece(list(tokens))) for tokens in (self, other))
        return sorted(self) == sorted(other) and ours == theirs


def piece_cases(path: Path, count: int) -> Iterator[tuple[Json, Json]]:
    peer = sentencepiece.SentencePieceProcessor(model_file=str(path))
    chance = random.Random(3)
    for text in awkward_strings(count, 2, [*SPECIAL, "<turn>"]):
        tokens = peer.encode(text)
        yield {"encode": text}, {"tokens": UpToTies(peer, tokens)}
        for sequence in (tokens, [chance.randrange(len(peer)) for _ in range(4)]):
            yield {"decode": sequence}, {"text": peer.decode(sequence)}


def count_leaks(probe: str, path: Path) -> int:
    """Typed names of special tokens, which must give none but the unknown token."""
    file = json.loads(path.read_text())
    special = {a["id"]: a["content"] for a in file["added_tokens"] if a["special"]}
    names = list(special.values())
    unknown = file["model"].get("unk_id"), file["model"].get("unk_token")
    barred = {
        token for token, name in special.items() if token not in unknown and name not in unknown
    }
    texts = names + awkward_strings(100, 4, names)
    replies = ask(probe, [{"open": str(path)}, *({"encode": text} for text in texts)])
    leaks = sum(bool(barred & set(reply.get("tokens", barred))) for reply in replies)
    if leaks:
        print(f"{path.name}: {leaks} typed texts gave a special token")
    return leaks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe")
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--strings", type=int, default=300, help="for each tokenizer")
    arguments = parser.parse_intermixed_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    faults = total = 0
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.files or train_all(Path(folder)):
            is_json = path.suffix == ".json"
            cases = list((json_cases if is_json else piece_cases)(path, arguments.strings))
            faults += count_faults(path.name, arguments.probe, [{"open": str(path)}], cases)
            faults += count_leaks(arguments.probe, path) if is_json else 0
            total += len(cases)
    print(f"tokenizers: {faults} of {total} cases differ")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
