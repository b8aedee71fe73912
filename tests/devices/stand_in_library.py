"""A `libcuda.so.1` whose functions are Python's, so that the real `cuda-bindings` stands between product and test.

Each function has the prototype that NVIDIA's `cuda.h` gives it. The library stays loaded until the process ends, and
without a driver object behind it answers that there is no GPU.
"""

import ctypes
import functools
import importlib.metadata
import inspect
import re
import subprocess
import tempfile
import traceback
from pathlib import Path

NO_DEVICE, UNKNOWN = 100, 999

_SOURCE = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = find(name);
    if (status) *status = !*function;
    return 0;
}
"""
_WIDE = re.compile(r"\*|size_t|long long|\bCU(deviceptr|context|stream|event|module|function|graph|graphExec) ")
# The header maps the first name to the second by a macro.
_RENAMED = {"cuGraphInstantiateWithFlags": "cuGraphInstantiate"}


def _prototype(header, name):
    parameters = re.search(rf"^CUresult CUDAAPI {name}\s*\((.*?)\);", header, re.MULTILINE | re.DOTALL)[1]
    parameters = [] if parameters == "void" else parameters.split(",")
    return [ctypes.c_uint64 if _WIDE.search(parameter) else ctypes.c_uint32 for parameter in parameters]


class Library:
    """Sends each call to `driver.call(name, *arguments)`. What that raises is kept in `mistakes`."""

    def __init__(self, driver_type):
        self.driver, self.mistakes, self.was_used = None, [], False
        runtime = importlib.metadata.distribution("nvidia-cuda-runtime")
        header = Path(runtime.locate_file("nvidia/cu13/include/cuda.h")).read_text(encoding="utf-8")
        self._functions = {}
        for name, method in vars(driver_type).items():
            if re.match(r"cu[A-Z]", name):
                types = _prototype(header, name)
                assert len(types) == len(inspect.signature(method).parameters) - 1, f"{name} differs from cuda.h"
                self._functions[name] = ctypes.CFUNCTYPE(ctypes.c_int, *types)(functools.partial(self._call, name))
        self._find = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self._address_of)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "libcuda.so.1")
            command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-x", "c", "-", "-o", path]
            subprocess.run(command, input=_SOURCE, text=True, check=True)
            self._library = ctypes.CDLL(str(path))
        self._functions["cuGetProcAddress"] = self._library.cuGetProcAddress_v2
        ctypes.c_void_p.in_dll(self._library, "find").value = ctypes.cast(self._find, ctypes.c_void_p).value

    def _address_of(self, name):
        self.was_used = True
        function = self._functions.get(_RENAMED.get(name.decode(), name.decode()))
        return function and ctypes.cast(function, ctypes.c_void_p).value

    def _call(self, name, *arguments):
        try:
            return NO_DEVICE if self.driver is None else self.driver.call(name, *arguments)
        except BaseException:
            self.mistakes.append(f"{name}: {traceback.format_exc()}")
            return UNKNOWN
