"""The structs of ferry/text.h."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)

from ferry._structs import _fields

CONTROLS, START, PROMPT = 1, 2, 4
OnText = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t)


class String(Structure):
    _fields_ = _fields(("data", c_void_p), ("bytes", c_size_t))


class Tokens(Structure):
    _fields_ = _fields(("ids", POINTER(c_int32)), ("count", c_int32))


class Options(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("tokenizer_file", c_char_p),
        ("capacity", c_int32),
        ("template_variables", c_char_p),
    )


class Sampling(Structure):
    _fields_ = _fields(
        ("temperature", c_float), ("top_k", c_int32), ("top_p", c_float), ("seed", c_uint64)
    )


class Info(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("vocabulary capacity", c_int32),
        ("has_tokenizer has_template", c_bool),
        ("sampling", Sampling),
    )


class Message(Structure):
    _fields_ = _fields(("role content", c_char_p), ("content_bytes", c_size_t))


class Generation(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("max_tokens", c_int32),
        ("sampling", POINTER(Sampling)),
        ("stops", POINTER(c_char_p)),
        ("ignore_model_stops", c_bool),
        ("on_text", OnText),
        ("user", c_void_p),
    )


class Reply(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("prompt tokens", Tokens),
        ("text", String),
        ("ending reused_tokens", c_int32),
        ("first_token_ms decode_ms", c_double),
    )
