"""The package as users get it: installed by pip into a clean environment outside the checkout."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OLDEST = PROJECT["requires-python"].removeprefix(">=")
LLVMLITE_CLASSIFIERS = "\n".join(importlib.metadata.metadata("llvmlite").get_all("Classifier"))
NEWEST = "3." + max(re.findall(r"Python :: 3\.(\d+)", LLVMLITE_CLASSIFIERS), key=int)


def run(*command, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "LANEWISE"))}
    environment["LANEWISE_CACHE_DIR"] = str(cwd / "cache")
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def find_python(version, folder):
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    # A version manager's shim is on the path even for a version that is switched off.
    found = shutil.which(f"python{version}")
    if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0:
        return found
    if not shutil.which("micromamba"):
        pytest.skip(f"needs python{version} or micromamba on the path")
    channel = ("--override-channels", "-c", "conda-forge")
    run("micromamba", "create", "-qy", "-p", folder / "python", *channel, f"python={version}", cwd=folder)
    return folder / "python/bin/python"


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def python(request, tmp_path_factory):
    return find_python(request.param, tmp_path_factory.mktemp("interpreter"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def install(python, folder, *requirements):
    """Returns the new environment's folder of programs."""
    run(python, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(sys.executable, "-m", "pip", "--python", "venv", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "venv/bin"


def check_first_use(programs, folder):
    run(programs / "python", "-I", "-W", "error", Path(__file__).with_name("first_use.py"), cwd=folder)
    lanewise = programs / "lanewise"
    assert "detect" in run(lanewise, "--help", cwd=folder).stdout
    assert ".onnx or .tflite" in run(lanewise, "detect", "--help", cwd=folder).stdout
    assert "preproc" in json.loads(run(lanewise, "info", "--json", cwd=folder).stdout)["operations"]
    run(lanewise, "ptx", "check", "kernel.ptx", cwd=folder)
    options = "--frame 320x240 --head 1x8400x85 --name camera --tier neon --system linux --output exports"
    run(lanewise, "export", "preset.json", *options.split(), cwd=folder)
    assert "lanewise_camera_post_run" in (folder / "exports/lanewise_camera.h").read_text()
    assert (folder / "exports/lanewise_camera_post.o").read_bytes().startswith(b"\x7fELF")


def test_the_wheel_is_pure_python_and_has_every_file_of_the_package(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    files = (path for path in (ROOT / "src/lanewise").rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert not any(name.endswith((".so", ".o", ".dll", ".dylib")) for name in packed)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_works_with_no_extra_and_says_which_one_a_command_needs(python, origin, wheel, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    programs = install(python, tmp_path, wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    check_first_use(programs, tmp_path)
    for name in ("model.onnx", "photo.png"):
        (tmp_path / name).write_bytes(b"never read")
    commands = "detect model.onnx photo.png -p yolox", "inspect model.onnx", "preprocess photo.png -p yolox -o out"
    for command, extra in zip(commands, ("onnx", "onnx", "images"), strict=True):
        refusal = run(programs / "lanewise", *command.split(), cwd=tmp_path, status=1)
        assert f'pip install "lanewise[{extra}]"' in refusal.stderr


def test_it_works_with_the_lowest_version_of_every_dependency(wheel, tmp_path):
    from PIL import Image

    stated = [*PROJECT["dependencies"], *(one for extra in PROJECT["optional-dependencies"].values() for one in extra)]
    others = sorted({requirement for requirement in stated if not requirement.startswith("lanewise[")})
    lowest = ["==".join(re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()) for requirement in others]
    programs = install(find_python(OLDEST, tmp_path), tmp_path, "--only-binary", ":all:", wheel, *lowest)
    check_first_use(programs, tmp_path)
    Image.new("RGB", (40, 30)).save(tmp_path / "photo.png")
    run(programs / "lanewise", "preprocess", "photo.png", "--preset", "imagenet", "--output", ".", cwd=tmp_path)
    assert (tmp_path / "photo.npy").exists()
