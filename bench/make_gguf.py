"""Writes a Llama model from Hugging Face for timing in llama.cpp, without its vocabulary.

usage: make_gguf.py NAME TYPE=FILE...    where TYPE is Q8_0, Q4_0 or the like, for every matrix
"""

import sys
from typing import Any

import gguf
from transformers import AutoModelForCausalLM


def write(model: Any, kind: Any, path: str) -> None:
    config = model.config
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(config.num_hidden_layers)
    out.add_context_length(config.max_position_embeddings)
    out.add_embedding_length(config.hidden_size)
    out.add_feed_forward_length(config.intermediate_size)
    out.add_head_count(config.num_attention_heads)
    out.add_head_count_kv(config.num_key_value_heads)
    out.add_layer_norm_rms_eps(config.rms_norm_eps)
    out.add_rope_freq_base(config.rope_parameters["rope_theta"])
    out.add_vocab_size(config.vocab_size)
    out.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbours, where transformers pairs the halves of a head.
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = kind if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        short_name = names.get_name(name, try_suffixes=[".weight"])
        out.add_tensor(short_name, gguf.quantize(values, stored), raw_dtype=stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    loaded = AutoModelForCausalLM.from_pretrained(sys.argv[1])
    for type_name, _, file in (argument.partition("=") for argument in sys.argv[2:]):
        write(loaded, gguf.GGMLQuantizationType[type_name], file)
