"""An app of onert's, which knows nothing of Ferry. Usage: client.py MODELS ANSWERS.pickle"""

import ctypes
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import onert
from onert.experimental import train

BATCH = 4
FLOAT32, CHANNELS_FIRST = 0, 2


def values(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def infos(session):
    listed = session.get_inputs_tensorinfo() + session.get_outputs_tensorinfo()
    return [(info.dtype, list(info.dims)) for info in listed]


def inference():
    answers = []
    for name, inputs in {
        "classifier.tflite": [values(1, 4, 3, 2), values(3, 4, 3, 2)],
        "two_heads.circle": [values(1, 4, 3, 2)],
        "linear.tflite": [values(3, 3), values(2, 3)],
        "package": [values(1, 4, 3, 2)],
        "quantised.tflite": [np.array([[3, 4, -7, 100]], np.int8)],
    }.items():
        session = onert.infer.session(name, "acl_foo;cpu")
        answers.append(infos(session))
        answers += [[output.copy() for output in session.infer([x])] for x in inputs]
    return answers


def start_training(name, optimizer, loss, operators=-1):
    session = train.session(name)
    optimizer.nums_trainable_ops = operators
    session.compile(optimizer, loss, ["categorical_accuracy"], BATCH)
    return session


def batch(seed):
    return [values(BATCH, 4, 3, 2, seed=seed)], [np.eye(3, dtype=np.float32)[np.arange(BATCH) % 3]]


def steps(session, count=4):
    results = [session.train_step(*batch(seed)) for seed in range(count)]
    results.append(session.eval_step(*batch(count)))
    return [result["loss"] for result in results]


def training():
    sgd, adam = train.optimizer.SGD, train.optimizer.Adam
    mse, cce = train.losses.MeanSquaredError, train.losses.CategoricalCrossentropy
    answers = []
    for settings in (
        ("classifier.circle", sgd(0.1), cce()),
        ("classifier.circle", sgd(0.02), cce("sum")),
        ("classifier.circle", adam(0.01), mse("sum")),
        ("classifier.tflite", adam(0.01), cce(), 2),
        ("classifier.tflite", sgd(0.1), mse(), 0),
        ("no_bias.circle", sgd(0.1), mse()),
    ):
        session = start_training(*settings)
        answers += [infos(session), steps(session)]
    return answers


def stored_settings():
    session = train.session("with_settings.circle")
    info = session.train_info
    kinds = info.loss_info.loss, info.loss_info.reduction_type, info.opt
    session.train_prepare()
    session.optimizer = session.loss = "stored"
    numbers = info.learning_rate, info.batch_size, int(info.num_of_trainable_ops)
    return [kind.name for kind in kinds], numbers, steps(session)


def epochs_checkpoint_and_export():
    settings = (
        "classifier.circle",
        train.optimizer.Adam(0.01),
        train.losses.CategoricalCrossentropy(),
    )
    session, resumed = start_training(*settings), start_training(*settings)
    targets = np.eye(3, dtype=np.float32)[np.arange(16) % 3]
    # The module reads a path after freeing it, which only those of under 16 bytes survive.
    session.train(train.DataLoader([values(16, 4, 3, 2)], [targets], BATCH), 2, 0.25, "run.ckpt")
    session.train_export_circle("new.circle")
    resumed.train_import_checkpoint("run.ckpt")
    return session.eval_step(*batch(0))["loss"], steps(resumed)


class Info(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("rank", ctypes.c_int), ("dims", ctypes.c_int * 6))


class Operand(ctypes.Structure):
    _fields_ = (("info", Info), ("data", ctypes.POINTER(ctypes.c_float)))


class Operands(ctypes.Structure):
    _fields_ = (
        ("input_count", ctypes.c_size_t),
        ("inputs", ctypes.POINTER(Operand)),
        ("output_count", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(Operand)),
    )


class CSession:
    """The calls that the module lacks, on the library that it has loaded. Each gives its status."""

    library = ctypes.CDLL("libonert.so")

    def __init__(self, name=None):
        self.pointer = ctypes.c_void_p()
        self.library.nnfw_create_session(ctypes.byref(self.pointer))
        if name:
            assert self.load_model_from_file(name) == self.prepare() == 0

    def __getattr__(self, name):
        return lambda *arguments: getattr(self.library, f"nnfw_{name}")(self.pointer, *arguments)

    def exchange(self, x, y):
        for call, array in (self.set_input, x), (self.set_output, y):
            assert (
                call(0, FLOAT32, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))
                == 0
            )
        return self.run()


def asynchronous_run():
    session, x, y = CSession(b"classifier.tflite"), values(24), np.zeros(3, np.float32)
    session.exchange(x, y)
    x *= 2
    wait = getattr(session, "await")
    return (
        wait(),
        session.run_async(),
        session.run_async(),
        session.run(),
        wait(),
        y,
        session.close_session(),
    )


def custom_operator():
    @ctypes.CFUNCTYPE(
        None, ctypes.POINTER(Operands), ctypes.POINTER(ctypes.c_uint8), ctypes.c_size_t
    )
    def scale(operands, options, _bytes):
        x, y = operands.contents.inputs[0], operands.contents.outputs[0]
        for i in range(x.info.dims[x.info.rank - 1]):
            y.data[i] = x.data[i] * options[0]

    session, y = CSession(), np.zeros(3, np.float32)
    session.register_custom_op_info(b"Scale", ctypes.byref(ctypes.cast(scale, ctypes.c_void_p)))
    assert session.load_model_from_file(b"custom") == session.prepare() == 0
    return session.exchange(values(1, 3), y), y


def statuses():
    session, number, info = CSession(), ctypes.c_uint32(), Info(FLOAT32, 2, (2, 3))
    answers = [
        session.prepare(),
        session.input_size(ctypes.byref(number)),
        session.load_model_from_file(None),
        session.load_model_from_file(b"absent.tflite"),
        session.load_model_from_file(b"linear.tflite"),
        session.load_model_from_file(b"linear.tflite"),
        session.run(),
        session.train(True),
        session.train_prepare(),
        session.set_op_backend(b"ADD", b"cpu"),
        session.input_size(None),
        session.input_tensorinfo(1, ctypes.byref(Info())),
        session.output_tensorindex(b"z", ctypes.byref(number)),
        session.output_tensorindex(b"y", ctypes.byref(number)),
        session.set_input_tensorinfo(0, ctypes.byref(Info(FLOAT32, 2, (0, 3)))),
        session.set_input_tensorinfo(0, ctypes.byref(info)),
        session.set_backends_per_operation(b"0=cpu"),
        session.prepare(),
        session.set_available_backends(b"cpu"),
        session.output_tensorinfo(0, ctypes.byref(info)),
        session.exchange(values(3, 3), np.zeros(9, np.float32)),
        session.query_info_u32(0, ctypes.byref(number)),
    ]
    return answers, info.dims[: info.rank], number.value


SCENARIOS = (
    inference,
    training,
    stored_settings,
    epochs_checkpoint_and_export,
    asynchronous_run,
    custom_operator,
    statuses,
)

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    found = {scenario.__name__: scenario() for scenario in SCENARIOS}
    found["libraries"] = Path("/proc/self/maps").read_text()
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
