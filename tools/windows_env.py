"""Build a Windows Python that runs under Wine, for `make test-windows`.

    python tools/windows_env.py
    build/windows/python -m pytest tests/lang

Wine comes from the system, the interpreter from conda-forge, and the packages are Windows wheels. A step is repeated
only when what it installs has changed.
"""

import os
import platform
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

from arm_env import REPOSITORY, SetupError, create_environment, run, step

WINDOWS = REPOSITORY / "build" / "windows"
CONDA_PREFIX = WINDOWS / "conda"
SITE_PACKAGES = WINDOWS / "site-packages"
WINE_PREFIX = WINDOWS / "wine"
WINE_WRAPPER = WINDOWS / "wine-run"
PYTHON_WRAPPER = WINDOWS / "python"

MINGW = "x86_64-w64-mingw32-gcc"
DEBIAN_PACKAGES = ["wine64", "gcc-mingw-w64-x86-64"]
PYTHON_VERSION = "3.12"
CONDA_PACKAGES = [f"python={PYTHON_VERSION}"]
# pip judges markers such as `sys_platform == "win32"` by the host, and so would leave this out.
WINDOWS_ONLY = ["colorama"]
LEFT_OUT = ("lanewise", "nvidia-", "cuda-", "cmake")

# Microsoft's C and C++ runtimes, which come with the interpreter, go first: with Wine's own, NumPy and LiteRT crash.
# Without Mono and Gecko switched off, Wine offers to download them. Without its debugger, a crash ends.
WINE_TEXT = """#!/usr/bin/env bash
export WINEPREFIX={prefix} WINEDEBUG=-all
export WINEDLLOVERRIDES='ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;\
mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d'
export WINEPATH={libraries} LC_ALL=C.UTF-8
# Python cannot start if its output goes to one of the host's plain files, so each stream then goes through a pipe.
if [ -f /dev/stdout ] || [ -f /dev/stderr ]; then
    set -o pipefail
    {{ {{ {wine} "$@" | cat; }} 2>&1 >&3 | cat >&2; }} 3>&1
else
    exec {wine} "$@"
fi
"""
PYTHON_TEXT = """#!/bin/sh
export PYTHONPATH={source}
exec {wine} {python} "$@"
"""

# Wheels written in Rust, such as pydantic's, take random numbers from a library that Wine 8 lacks.
PROCESS_PRNG = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }
"""

SELF_TEST = """
import sys, numpy as np, lanewise as lw
assert sys.platform == "win32"
assert lw.cast(np.float32([1.5]), "float16").tobytes() == b"\\x00\\x3e"
"""


def windows_path(path: Path) -> str:
    """Wine shows the host's root as drive Z."""
    return "Z:" + str(path).replace("/", "\\")


def installed_wine() -> str | None:
    # Debian's `wine` is a script that wants the 32-bit half too. Its `wine64` is not on PATH.
    return shutil.which("wine64", path="/usr/lib/wine") or shutil.which("wine64") or shutil.which("wine")


def find_wine() -> str:
    """Installs it and MinGW if they are missing and this user may."""
    remedy = f"install Wine 8 or newer and MinGW, as with `apt-get install {' '.join(DEBIAN_PACKAGES)}`"
    if not (installed_wine() and shutil.which(MINGW)) and os.geteuid() == 0 and shutil.which("apt-get"):
        run(["apt-get", "-qq", "update"], remedy)
        run(["apt-get", "-qq", "install", "--no-install-recommends", *DEBIAN_PACKAGES], remedy)
    if (wine := installed_wine()) and shutil.which(MINGW):
        return wine
    raise SetupError(f"Wine or MinGW is missing; {remedy}")


def build_missing_library() -> None:
    library = WINE_PREFIX / "drive_c/windows/system32/bcryptprimitives.dll"
    if library.exists():
        return
    command = [MINGW, "-shared", "-o", library, "-x", "c", "-", "-ladvapi32"]
    run(command, "MinGW must be able to build a DLL", input=PROCESS_PRNG, text=True)


def install_python() -> None:
    create_environment(CONDA_PREFIX, CONDA_PACKAGES, "--platform=win-64")
    # `platform.machine()` asks WMI through this module, and that aborts Wine. Without it, Python reads the environment.
    (CONDA_PREFIX / "DLLs" / "_wmi.pyd").unlink()


def requirements() -> list[str]:
    """The package's own, those of its extras, and those of `make test`."""
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))
    project, groups = settings["project"], settings["dependency-groups"]
    lists = [project["dependencies"], *project["optional-dependencies"].values(), groups["test"], groups["demo"]]
    wanted = {entry for entries in lists for entry in entries if isinstance(entry, str)}
    return sorted(entry for entry in wanted if not entry.startswith(LEFT_OUT)) + WINDOWS_ONLY


def install_wheels() -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-warn-conflicts"]
    target = ["--target", SITE_PACKAGES, f"--python-version={PYTHON_VERSION}", "--platform=win_amd64", "--no-compile"]
    run([*pip, *target, *requirements()], "each package needs a Windows wheel")


def write_script(path: Path, text: str, **values: str | Path) -> None:
    path.write_text(text.format(**{name: shlex.quote(str(value)) for name, value in values.items()}), encoding="utf-8")
    path.chmod(0o755)


def write_wrappers(wine: str) -> None:
    libraries = ";".join(map(windows_path, (CONDA_PREFIX, CONDA_PREFIX / "Library" / "bin")))
    write_script(WINE_WRAPPER, WINE_TEXT, prefix=WINE_PREFIX, libraries=libraries, wine=wine)
    source = windows_path(REPOSITORY / "src")
    write_script(PYTHON_WRAPPER, PYTHON_TEXT, source=source, wine=WINE_WRAPPER, python=CONDA_PREFIX / "python.exe")
    own_packages = CONDA_PREFIX / "Lib" / "site-packages"
    own_packages.mkdir(exist_ok=True)
    # Wine 8 aborts in CopyFile2, and shutil does without it if it is absent.
    lines = [windows_path(SITE_PACKAGES), "import _winapi; vars(_winapi).pop('CopyFile2', None)", ""]
    (own_packages / "wheels.pth").write_text("\n".join(lines), encoding="utf-8")


def start_wine() -> None:
    run([WINE_WRAPPER, "winecfg", "-v", "win10"], "Wine could not make its folder of settings")
    build_missing_library()


def main() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SetupError("this needs Linux on x86-64; on Windows itself, run `python -m pytest`")
    WINDOWS.mkdir(parents=True, exist_ok=True)
    wine = find_wine()
    step(CONDA_PREFIX, CONDA_PACKAGES, install_python)
    step(SITE_PACKAGES, requirements(), install_wheels)
    write_wrappers(wine)
    step(WINE_PREFIX, [wine, PROCESS_PRNG], start_wine)
    run([PYTHON_WRAPPER, "-c", SELF_TEST], "the self-test needs Wine 8 or newer; delete build/windows to start afresh")
    print("build/windows/python compiles and runs kernels under Wine")


if __name__ == "__main__":
    try:
        main()
    except SetupError as error:
        sys.exit(f"cannot set up Windows: {error}")
