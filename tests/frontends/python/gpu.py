"""GPU memory through the driver alone. CUDA_DOUBLE names a stand-in for it; otherwise it is the real one."""

import ctypes
import os

import numpy as np
from support import Tensor

driver = ctypes.CDLL(os.environ.get("CUDA_DOUBLE", "libcuda.so.1"), ctypes.RTLD_GLOBAL)


def call(function, *arguments):
    assert getattr(driver, function)(*arguments) == 0, function


class OnGpu(Tensor):
    def __init__(self, contents):
        context, start, self.stream = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuThreadExchangeStreamCaptureMode", ctypes.byref(ctypes.c_int(2)))  # the double insists on "relaxed"
        call("cuStreamCreate", ctypes.byref(self.stream), 1)
        if "CUDA_DOUBLE" in os.environ:
            driver._ZN10gpu_double11hide_memoryEb(True)  # a CPU that touches it crashes
        # Like a tensor of PyTorch's, it starts within an allocation.
        call("cuMemAlloc_v2", ctypes.byref(start), ctypes.c_size_t(512 + contents.nbytes))
        self.address, self.size = start.value + 512, contents.nbytes
        super().__init__(np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(self.address)), (2, 0))
        self.copy(self.address, contents.ctypes.data)

    def __repr__(self):
        return f"OnGpu({self.address:#x})"

    def copy(self, to, source):
        call("cuMemcpyAsync", ctypes.c_void_p(to), ctypes.c_void_p(source), ctypes.c_size_t(self.size), self.stream)
        call("cuStreamSynchronize", self.stream)

    def read(self):
        contents = np.empty(self.size, np.uint8)
        self.copy(contents.ctypes.data, self.address)
        return contents
