"""What run_ferry.c does, for LiteRT with its default delegate. An arm64 Python runs this."""

import os
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

for path in sys.argv[1:]:
    interpreter = Interpreter(model_path=path, num_threads=1)
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        values = np.zeros(tensor["shape"], tensor["dtype"])
        if values.dtype == np.float32:
            values.flat[:] = np.arange(values.size) * 7919 % 2001 / 1000 - 1
        interpreter.set_tensor(tensor["index"], values)
    interpreter.invoke()
    os.getppid()
    interpreter.invoke()
    os.getppid()
