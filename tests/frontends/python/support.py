import ast
import ctypes
import os
import select
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

PATIENCE = 60

SERVE = """
import sys
from support import *
exec(sys.argv[1])
for line in sys.stdin:
    print("answer", repr(eval(line)), flush=True)
"""


class Other:
    """An unrelated process, which runs some code and then evaluates expressions."""

    def __init__(self, code, environment):
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import sys; sys.path.append({str(Path(__file__).parent)!r})" + SERVE,
                textwrap.dedent(code),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | environment,
        )

    def __call__(self, expression):
        self.process.stdin.write(expression.encode() + b"\n")
        while select.select([self.process.stdout], [], [], PATIENCE)[0] and (line := self.process.stdout.readline()):
            if line.startswith(b"answer "):
                return ast.literal_eval(line.decode().removeprefix("answer "))
        raise AssertionError(f"no answer to {expression}")

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        with self.process:
            self.process.kill()


def noise(shape, seed=1):
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
    return found


class Tensor:
    """Offers an array only through DLPack, and may claim that it is on another device."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        if self.device == (1, 0):
            return self.array.__dlpack__(**options)
        capsule = self.array.__dlpack__()
        find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.device
        return capsule
