"""Samples from CSV files and from folders of pictures."""

import ctypes
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ferry._handle import Array, Handle
from ferry._library import Error, PathLike, Status, call, library
from ferry._session import Tensor

CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")

Columns = str | Sequence[str]


def _folded(name: str) -> str:
    return name.lower().translate(str.maketrans("_-/", "   "))


def number_classes(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each name's place among the known ones, where case and `_` for a space do not matter."""
    numbers = []
    for name in names:
        places = [i for i, label in enumerate(known) if label == name] or [
            i for i, label in enumerate(known) if _folded(label) == _folded(name)
        ]
        if len(places) != 1:
            raise Error(
                f"{name!r} is not just one of the model's classes, such as {known[-1]!r}; "
                "give the trainer `classes` for a new head, or `labels`",
                Status.BAD_DATA,
            )
        numbers += places
    return numbers


class Table(Handle):
    """A CSV file, as the library reads it."""

    def __init__(self, path: PathLike) -> None:
        raw, pointer = Path(os.fsdecode(path)).read_bytes(), ctypes.c_void_p()
        call("ferry_table_create", raw, ctypes.c_size_t(len(raw)), None, ctypes.byref(pointer))
        self._own(pointer, library.ferry_table_destroy)
        self.rows: int = library.ferry_table_row_count(pointer)
        self.width: int = library.ferry_table_column_count(pointer)

    def name(self, column: int) -> str | None:
        raw = library.ferry_table_name(self._handle, column)
        return None if raw is None else os.fsdecode(raw)

    def find(self, names: Columns) -> list[int]:
        found, column = [], ctypes.c_int32()
        for name in [names] if isinstance(names, str) else names:
            call("ferry_table_find", self._handle, os.fsencode(name), ctypes.byref(column))
            found.append(column.value)
        return found

    def holds_numbers(self, column: int) -> bool:
        return bool(library.ferry_table_holds_numbers(self._handle, column))

    def numbers(self, columns: Sequence[int]) -> Array:
        values = np.empty((self.rows, len(columns)), np.float32)
        listed = (ctypes.c_int32 * len(columns))(*columns)
        call("ferry_table_read_numbers", self._handle, listed, len(columns), values.ctypes)
        return values

    def classes(self, column: int) -> tuple[list[str], Array]:
        """The names in byte order, and each row's place among them."""
        places = np.empty(self.rows, np.int32)
        call("ferry_table_read_classes", self._handle, column, places.ctypes)
        rows = np.unique(places, return_index=True)[1]
        texts = [library.ferry_table_text(self._handle, int(row), column) for row in rows]
        try:
            return [raw.decode() for raw in texts], places
        except UnicodeDecodeError:
            raise Error(
                "its classes are not UTF-8; save it as CSV UTF-8", Status.BAD_DATA
            ) from None


def _pillow() -> Any:
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError:
        raise Error("folders of pictures need the package Pillow", Status.UNSUPPORTED) from None
    return PIL


def _entries(folder: Path) -> list[Path]:
    shown = (p for p in folder.iterdir() if not (p.name[0] == "." or p.name in SYSTEM_FILES))
    return sorted(shown, key=lambda path: os.fsencode(path.name))


def _files_in(folder: Path) -> list[Path]:
    return [f for p in _entries(folder) for f in (_files_in(p) if p.is_dir() else [p])]


def _is_picture(path: Path) -> bool:
    """A damaged file with a picture's name is an error, not a file to leave out."""
    images = _pillow().Image
    try:
        images.open(path).close()
    except images.UnidentifiedImageError:
        if path.suffix.lower() in {*images.registered_extensions(), ".heic", ".heif"}:
            raise Error(f"{path}: Pillow cannot read it", Status.BAD_DATA) from None
        return False
    return True


def scan_folders(root: PathLike) -> tuple[list[str], list[Path], Array]:
    """The folders' names in byte order, their pictures, and each picture's place among them."""
    folders = [path for path in _entries(Path(os.fsdecode(root))) if path.is_dir()]
    files = [(path, number) for number, folder in enumerate(folders) for path in _files_in(folder)]
    found = [pair for pair in files if _is_picture(pair[0])]
    if not found:
        raise Error(f"{root!s} needs a folder of pictures for each class", Status.BAD_DATA)
    if len(found) < len(files):
        left_out = len(files) - len(found)
        logging.getLogger("ferry").warning("left out %d files that are no pictures", left_out)
    paths, numbers = zip(*found, strict=True)
    return [folder.name for folder in folders], list(paths), np.array(numbers, np.int32)


class Pictures:
    """Picture files as the samples of an input. An array of places as the index decodes those."""

    def __init__(
        self, paths: Sequence[Path], tensor: Tensor, scaling: tuple[Any, Any] | None
    ) -> None:
        dims = (*tensor.shape[1:], 1) if len(tensor.shape) == 3 else tensor.shape[1:]
        if len(dims) != 3 or not (dims[2] in CHANNEL_MODES or dims[0] in CHANNEL_MODES):
            raise Error(f"pictures do not fit input {tensor.name!r}", Status.BAD_DATA)
        if scaling is None and tensor.scales and tensor.scales[0] * 255 < 128:
            raise Error(f"input {tensor.name!r} cannot hold pixels: give the trainer mean and std")
        self._is_planar = dims[2] not in CHANNEL_MODES
        self._dims = (*dims[1:], dims[0]) if self._is_planar else dims
        self._tensor = tensor
        self._mean = np.asarray(scaling[0] if scaling else 0, float)
        self._std = np.asarray(scaling[1] if scaling else 1, float)
        self.paths = paths
        self.shape = (len(paths), *tensor.shape[1:])
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return len(self.paths)

    def _decode(self, path: Path) -> Array:
        pillow, (height, width, channels) = _pillow(), self._dims
        with pillow.Image.open(path) as stored:
            picture = pillow.ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I"):  # convert() would clip 16 bits
            picture = pillow.Image.fromarray((np.asarray(picture) / 257).round().astype(np.uint8))
        picture = picture.convert("RGBA")
        if channels < 4:
            white = pillow.Image.new("RGBA", picture.size, "white")
            picture = pillow.Image.alpha_composite(white, picture).convert(CHANNEL_MODES[channels])
        way = pillow.Image.Resampling
        for size in ((width, picture.height), (width, height)):
            shrinks = size[0] < picture.width or size[1] < picture.height
            picture = picture.resize(size, way.BOX if shrinks else way.BILINEAR)
        return np.asarray(picture).reshape(self._dims)

    def __getitem__(self, rows: Sequence[int] | Array) -> Array:
        pixels = []
        for row in rows:
            try:
                pixels.append(self._decode(self.paths[row]))
            except OSError as error:
                raise Error(f"{self.paths[row]}: {error}", Status.BAD_DATA) from None
        values = (np.stack(pixels) - self._mean) / self._std
        values = values.transpose(0, 3, 1, 2) if self._is_planar else values
        return as_stored(values.reshape(-1, *self.shape[1:]), self._tensor)


def as_stored(values: Array, tensor: Tensor) -> Array:
    """Real values in the type of an input, which may be quantised."""
    if np.dtype(tensor.dtype).kind not in "iu":
        return values.astype(tensor.dtype)
    if not tensor.scales:
        return values
    limits = np.iinfo(tensor.dtype)
    stored = np.round(values / tensor.scales[0]) + tensor.zero_points[0]
    return np.clip(stored, limits.min, limits.max).astype(tensor.dtype)
