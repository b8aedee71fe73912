"""For tests of what only some systems have."""

import ctypes
import sys
from contextlib import contextmanager

import pytest

IS_WINDOWS = sys.platform == "win32"


def posix_only(what):
    """Marks a test that needs something which Windows lacks."""
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {what}")


def linux_only(what):
    return pytest.mark.skipif(sys.platform != "linux", reason=f"only Linux has {what}")


def windows_only(what):
    return pytest.mark.skipif(not IS_WINDOWS, reason=f"only Windows has {what}")


# Given the same tensor, LiteRT's build for Windows returns other numbers from an 8-bit model.
as_linux_litert = linux_only("the build of LiteRT whose 8-bit results were recorded")


def let_everyone_write(folder):
    if not IS_WINDOWS:
        folder.chmod(0o777)
        return
    security, descriptor = ctypes.windll.advapi32, ctypes.c_void_p()
    all_rights_for_everyone, access_list = "D:(A;;FA;;;WD)", 4
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse(all_rights_for_everyone, 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(folder), access_list, descriptor)


@contextmanager
def room_for(size):
    """No file can grow past `size` bytes, as on a disk that fills."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
