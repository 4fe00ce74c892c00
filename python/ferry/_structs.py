"""The C API's structs. Those that Ferry fills are declared only as far as they are read."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

MAX_RANK = 8
LogFunction = CFUNCTYPE(None, c_void_p, c_int32, c_char_p)


def _fields(*groups: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in groups for name in names.split()]


class Error(Structure):
    _fields_ = _fields(("status", c_int32), ("message", c_char * 2044))


class Shape(Structure):
    _fields_ = _fields(("rank", c_int32), ("dims", c_int32 * MAX_RANK))


class Quantization(Structure):
    _fields_ = _fields(
        ("count axis", c_int32), ("scales", POINTER(c_float)), ("zero_points", POINTER(c_int32))
    )


class Blocks(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("shape", Shape),
        ("scale_type zero_point_type", c_int32),
        ("scales zero_points", c_void_p),
    )


class Tensor(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("name", c_char_p),
        ("type layout", c_int32),
        ("shape", Shape),
        ("open_axes", c_uint32),
        ("is_variable", c_bool),
        ("quantization", Quantization),
        ("data", c_void_p),
        ("blocks", POINTER(Blocks)),
    )


class Graph(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("name", c_char_p),
        ("tensor_count operator_count input_count output_count", c_int32),
        ("tensors", POINTER(POINTER(Tensor))),
        ("operators", c_void_p),
        ("inputs outputs", POINTER(c_int32)),
    )


class Signature(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("key", c_char_p),
        ("subgraph", c_int32),
        ("input_names output_names", POINTER(c_char_p)),
    )


class Options(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("backends op_backend backend_options placement_file signature", c_char_p),
        ("threads", c_int32),
        ("plugin_path plugin_files", c_char_p),
        ("linked_backends custom_operators allocator", c_void_p),
        ("memory_limit", c_size_t),
        ("cache_folder", c_char_p),
        ("log_level", c_int32),
        ("log", LogFunction),
        ("log_user", c_void_p),
        ("trace_file", c_char_p),
        ("ignore_environment check_backends", c_bool),
        ("context", c_void_p),
        ("weight_cache_bytes", c_size_t),
    )


class Training(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("loss optimizer", c_int32),
        ("learning_rate momentum beta1 beta2 epsilon", c_float),
        ("batch", c_int32),
        ("trainable", c_char_p),
        ("classes", c_int32),
        ("seed", c_uint64),
        ("epochs", c_int32),
        ("lora_alpha", c_double),
        ("lora_rank", c_int32),
        ("weight_decay", c_float),
        ("ignores_label", c_bool),
        ("ignored_label", c_int32),
        ("activation_bytes", c_uint64),
        ("clip_norm", c_float),
    )


class OutputLoss(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("loss", c_int32),
        ("weight huber_delta label_smoothing", c_float),
        ("class_weights", POINTER(c_float)),
        ("class_count", c_int32),
        ("ignores_label", c_bool),
        ("ignored_label", c_int32),
    )


class ClassScore(Structure):
    _fields_ = _fields(("count right", c_uint64))


class LossInfo(Structure):
    _fields_ = _fields(("size", c_size_t), ("name", c_char_p), ("kind", c_int32))


class OptimizerInfo(Structure):
    _fields_ = _fields(("size", c_size_t), ("name", c_char_p))


class Progress(Structure):
    _fields_ = _fields(("step epoch sample samples seed shuffled", c_uint64))


class Column(Structure):
    _fields_ = _fields(
        ("data", c_void_p), ("sample_bytes", c_size_t), ("type", c_int32), ("is_one_hot", c_bool)
    )


Reader = CFUNCTYPE(
    c_int32, c_void_p, POINTER(c_uint32), c_int32, POINTER(c_void_p), POINTER(c_void_p), c_void_p
)


class Dataset(Structure):
    _fields_ = _fields(
        ("size count", c_size_t),
        ("input_count target_count", c_int32),
        ("inputs targets", POINTER(Column)),
        ("read", Reader),
    )


class FitReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("stage batch", c_int32),
        ("progress", Progress),
        ("epochs", c_uint64),
        ("done step_loss loss seconds validation_loss validation_accuracy", c_double),
        ("compared_samples", c_uint64),
        ("scores", c_double * 4),
        ("best_epoch", c_uint64),
        ("stopped_early", c_bool),
    )


Reporter = CFUNCTYPE(c_int32, c_void_p, POINTER(FitReport), c_void_p)


class Fit(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("data validation", POINTER(Dataset)),
        ("validation_split", c_float),
        ("batch epochs schedule", c_int32),
        ("seed", c_uint64),
        ("in_order", c_bool),
        ("feature_cache", c_int32),
        ("checkpoint", c_char_p),
        ("checkpoint_every", c_int32),
        ("resume", POINTER(Progress)),
        ("report", Reporter),
        ("user", c_void_p),
        ("loss_only skips_calibration", c_bool),
        ("accumulation warmup_steps", c_int32),
        ("balances_classes", c_bool),
        ("patience", c_int32),
        ("min_delta", c_float),
        ("monitor", c_int32),
        ("restores_best", c_bool),
        ("flip crop_padding", c_int32),
        ("plot", c_char_p),
    )


class TimedPlacement(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("preferred", c_char_p),
        ("median_ms", c_double),
        ("is_chosen", c_bool),
        ("backend_count", c_int32),
        ("backends", POINTER(c_char_p)),
        ("operator_counts", POINTER(c_int32)),
    )


PlacementVisitor = CFUNCTYPE(None, c_void_p, POINTER(TimedPlacement))


class Tuning(Structure):
    _fields_ = _fields(("size", c_size_t), ("runs", c_int32), ("visit", PlacementVisitor))


class BackendReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("name", c_char_p),
        ("available by_default", c_bool),
        ("path detail", c_char_p),
    )


class Operator(Structure):
    _fields_ = _fields(("size", c_size_t), ("type index", c_int32))


class OperatorReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("subgraph", c_int32),
        ("op", POINTER(Operator)),
        ("backend kernel backward_kernel reason", c_char_p),
        ("partition candidate_count", c_int32),
        ("candidates", POINTER(c_char_p)),
        ("fused", c_char_p),
    )


class PermuteReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("subgraph tensor", c_int32),
        ("source destination", c_char_p),
        ("from_layout to_layout from_type to_type", c_int32),
        ("bytes", c_size_t),
        ("backward", c_bool),
    )


class MemoryReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("backend", c_char_p),
        ("arena_bytes peak_live_bytes constant_bytes state_bytes", c_size_t),
    )


class PlanReport(Structure):
    _fields_ = _fields(
        ("size", c_size_t),
        ("model", c_void_p),
        ("subgraph threads operator_count permute_count memory_count step_count", c_int32),
        ("operators", POINTER(POINTER(OperatorReport))),
        ("permutes", POINTER(POINTER(PermuteReport))),
        ("memory", POINTER(POINTER(MemoryReport))),
        ("steps shapes", c_void_p),
        ("turn_reason", c_char_p),
    )


BackendVisitor = CFUNCTYPE(None, c_void_p, POINTER(BackendReport))
