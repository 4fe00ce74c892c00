"""Converts a Hugging Face decoder to a .litertlm, by default with int8 weights, using litert-torch.

usage: convert_chat_model.py NAME_OR_FOLDER OUTPUT.litertlm [TOKENS_IN_THE_CACHE [RECIPE]]
"""

import os
import shutil
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any


def load_exporter() -> Any:
    import_module("litert_torch")
    if not find_spec("tensorflow"):
        # The exporter asks all of TensorFlow for one module, of which LiteRT has a copy.
        substitute = ModuleType("tensorflow.lite.python")
        vars(substitute)["schema_py_generated"] = import_module(
            "ai_edge_litert.schema_py_generated"
        )
        sys.modules[substitute.__name__] = substitute
    return import_module("litert_torch.generative.export_hf.export")


def convert(
    source: str, output: str, cache: str = "2048", recipe: str = "dynamic_wi8_afp32"
) -> None:
    if not Path(source).is_dir():
        wanted = ["*.json", "*.safetensors", "*.jinja", "*.txt", "tokenizer.model"]
        source = import_module("huggingface_hub").snapshot_download(
            source, allow_patterns=wanted, ignore_patterns=["*/*"]
        )
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as work:
        load_exporter().export(
            source,
            work,
            prefill_lengths=[128],
            cache_length=int(cache),
            quantization_recipe=recipe,
        )
        shutil.move(Path(work, "model.litertlm"), output)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4, 5):
        sys.exit(__doc__)
    os.environ["USE_HUB_KERNELS"] = "NO"  # or transformers swaps in layers that cannot be exported
    sys.modules["kernels"] = None  # type: ignore[assignment]  # 0.19 breaks transformers' import
    convert(*sys.argv[1:])
