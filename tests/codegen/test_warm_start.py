"""A second process loads Lanewise's own kernels without tracing them, and no process ever loads stale code."""

import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

import lanewise
from lanewise import lang
from lanewise.codegen import cache, compiler, llvm_library, tiers
from lanewise.lang.native import ctypes_function, load_functions

HELPER = """
from dataclasses import dataclass

OFFSET = 0
TABLE = {"a": [0]}

@dataclass(frozen=True)
class Stage:
    gain: int = 0
    BIAS = 0

    def apply(self):
        return self.gain + self.BIAS + 0

STAGE = Stage()

def part(default=0):
    return 0 + default + OFFSET + TABLE["a"][0] + STAGE.apply()
"""
KERNEL = """
from lanewise import lang

def make(captured):
    def answer() -> lang.i32:
        return lang.i32(captured + helper.part() + 40)

    return answer

answer = make(0)
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))


def modules(prefix, edit=("", "")):
    """A kernel's module and its helper's, made from text as a notebook makes them."""
    helper = types.ModuleType(f"{prefix}helper")
    kernel = types.ModuleType(f"{prefix}kernel")
    kernel.helper = helper
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, helper.__name__, helper)
        exec(HELPER.replace(*edit), vars(helper))
    exec(KERNEL.replace(*edit), vars(kernel))
    return kernel, helper


def run(body):
    """The function's result, and whether it was traced. A spy in its reach would itself force a trace."""
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        (address,) = load_functions(body)
    finally:
        sys.setprofile(None)
    return ctypes_function(body, address)(), body.__code__ in called


def test_our_own_kernel_is_traced_only_once():
    assert [run(modules("lanewise.")[0].answer) for _ in range(2)] == [(40, True), (40, False)]


@pytest.mark.parametrize("prefix", ["lanewise.", "other."])
@pytest.mark.parametrize(
    "edit",
    [
        ("+ 40", "+ 42"),
        ("make(0)", "make(2)"),
        ("return 0", "return 2"),
        ("default=0", "default=2"),
        ("OFFSET = 0", "OFFSET = 2"),
        ('"a": [0]', '"a": [2]'),
        ("Stage()", "Stage(2)"),
        ("BIAS = 0", "BIAS = 2"),
        ("BIAS + 0", "BIAS + 2"),
    ],
    ids=lambda edit: edit[1],
)
def test_any_change_within_reach_gives_new_code(prefix, edit):
    assert run(modules(prefix)[0].answer)[0] == 40
    assert run(modules(prefix, edit)[0].answer) == (42, True)
    assert run(modules(prefix)[0].answer)[0] == 40


def test_a_patch_of_our_code_takes_effect_and_leaves_nothing_behind(monkeypatch):
    kernel, helper = modules("lanewise.")
    assert run(kernel.answer)[0] == 40
    monkeypatch.setattr(helper, "part", lambda: int(os.environ["PART"]))
    for part in (1, 2):
        monkeypatch.setenv("PART", str(part))
        assert run(kernel.answer)[0] == 40 + part
    assert run(modules("lanewise.")[0].answer) == (40, False)


@pytest.mark.parametrize("name", ["__main__", "other", "wave", "builtins", None])
def test_anothers_kernel_is_traced_every_time_whatever_its_module_is_called(name, monkeypatch):
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    names = {"lang": lang, "os": os} | ({"__name__": name} if name else {})
    exec("def answer() -> lang.i32:\n    return lang.i32(int(os.environ['ANSWER']))", names)
    for answer in (1, 2):
        monkeypatch.setenv("ANSWER", str(answer))
        assert run(names["answer"])[0] == answer


def test_an_index_entry_whose_code_was_evicted_is_a_miss():
    kernel, _ = modules("lanewise.")
    run(kernel.answer)
    (code,) = (entry for entry in Path(cache.folder()).iterdir() if not entry.name.startswith(cache.INDEX_PREFIX))
    code.unlink()
    assert [run(kernel.answer) for _ in range(2)] == [(40, True), (40, False)]


def test_a_dump_is_written_even_with_a_warm_cache(tmp_path, monkeypatch):
    kernel, _ = modules("lanewise.")
    run(kernel.answer)
    monkeypatch.setenv("LANEWISE_DUMP_DIR", str(tmp_path / "dump"))
    run(kernel.answer)
    assert len(list((tmp_path / "dump").glob("answer*.s"))) == 1


def python(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_an_edited_file_of_the_package_gives_new_code_even_if_only_the_trace_imports_it(tmp_path):
    package = shutil.copytree(Path(lanewise.__file__).parent, tmp_path / "lanewise")
    late = package / "late.py"
    late.write_text("VALUE = 1")
    (package / "early.py").write_text(
        "from lanewise import lang\n"
        "def answer() -> lang.i32:\n"
        "    from lanewise.late import VALUE\n"
        "    return lang.i32(VALUE)"
    )
    script = """
import sys
from lanewise.early import answer
from lanewise.lang.native import ctypes_function, load_functions
{}
print(ctypes_function(answer, *load_functions(answer))(), "lanewise.late" in sys.modules)
"""

    def answer(first=""):
        return python(script.format(first), PYTHONPATH=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")

    assert [answer(), answer()] == ["1 True", "1 False"]
    late.write_text("VALUE = 2")
    # This process imports the second version, and makes its fingerprint when the file holds the third.
    assert answer(f"import lanewise.late; open({str(late)!r}, 'w').write('VALUE = 3')") == "2 True"
    assert answer() == "3 True"


def test_a_warm_first_call_neither_traces_nor_imports_the_compiler(monkeypatch):
    monkeypatch.undo()
    script = """
import platform, sys
import numpy as np
import lanewise as lw

pre = lw.Preprocess(source="bgr", width=32, height=32, fit="letterbox")
called = set()
sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
tensor, _ = pre(np.full((9, 9, 3), 7, np.uint8))
sys.setprofile(None)
# Elsewhere, LLVM does the linking.
is_x86 = platform.machine() in ("x86_64", "AMD64")
print(tensor.mean(), "load_traced" in called, "tracing" in called, is_x86 and "llvmlite.binding" in sys.modules)
"""
    python(script)
    assert python(script) == "7.0 True False False"


def test_the_library_gives_the_answers_of_its_binding():
    assert llvm_library.version() == ".".join(map(str, compiler.llvm.llvm_version_info))
    if tiers.host_tiers()[0].family == "x86":
        features = compiler.llvm.get_host_cpu_features()
        assert llvm_library.host_features() == {name for name in features if features[name]}
