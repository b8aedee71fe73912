"""Compiling, loading and choosing a tier."""

import ctypes
import gc
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lanewise as lw
from lanewise.codegen import compiler, tiers
from lanewise.codegen.loader import compile_object, load
from lanewise.codegen.tiers import TIERS, active_tier, host_tiers
from lanewise.lang import KernelError
from tests.harness.tiers import use_tier
from tests.systems import linux_only, posix_only

HOST = host_tiers()[-1]


def returning(number):
    return f"define i32 @answer() {{ ret i32 {number} }}"


def loaded(number):
    return ctypes.CFUNCTYPE(ctypes.c_int32)(load(returning(number), HOST, ["answer"])["answer"])


def test_modules_of_one_name_load_from_many_threads_and_stay_loaded():
    with ThreadPoolExecutor(4) as pool:
        functions = list(pool.map(loaded, range(12)))
    gc.collect()
    assert [function() for function in functions] == list(range(12))


@pytest.mark.parametrize(
    ("ir", "message"),
    [("define nonsense", "cannot read"), ("define i32 @f() { %a = add i32 %a, 1 ret i32 %a }", "refuses")],
)
def test_bad_ir_is_an_error_and_not_the_end_of_the_process(ir, message):
    with pytest.raises(KernelError, match=message):
        compile_object(ir, HOST)


@pytest.mark.parametrize("tier", TIERS.values(), ids=TIERS)
def test_an_unplanned_library_call_is_refused(tier):
    ir = "define float @f(float %x) { %y = call float @llvm.exp.f32(float %x) ret float %y }"
    with pytest.raises(KernelError, match="needs expf"):
        compile_object(ir, tier)


def test_the_dump_folder_gets_each_stage(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_DUMP_DIR", str(tmp_path))
    loaded(4321)
    stages = {"".join(path.suffixes): "4321" in path.read_text() for path in tmp_path.iterdir()}
    assert stages == {".ll": True, ".opt.ll": True, ".s": True}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@posix_only("fork")
def test_a_child_forked_during_a_compile_can_compile():
    is_compiling, earlier = threading.Event(), loaded(1)

    def compile_slowly():
        with compiler._optimised(returning(0), HOST):
            is_compiling.set()
            time.sleep(0.2)

    thread = threading.Thread(target=compile_slowly)
    thread.start()
    is_compiling.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(earlier() + loaded(6)()))
    child.start()
    child.join(60)
    child.kill()
    thread.join()
    assert child.exitcode == 7


class _MallocInfo(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("bytes_in_use", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


@linux_only("mallinfo2")
def test_a_compile_leaks_no_pass_manager():
    if not (heap := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("needs glibc's mallinfo2")
    heap.restype = _MallocInfo
    in_use = []
    for number in range(45):
        compiler.emit_object(returning(number), HOST)
        in_use.append(heap().bytes_in_use)
    assert (in_use[-1] - in_use[4]) / 40 < 8000, "a leaked pass manager is 63 KB"


def test_a_warm_process_runs_without_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    script = "import numpy as np, lanewise as lw; assert lw.cast(np.float32([3]), 'float16') == 3"
    no_compiler = "from lanewise.codegen import compiler; del compiler.emit_object;"
    for prefix in ("", no_compiler):
        subprocess.run([sys.executable, "-c", prefix + script], check=True)


@pytest.mark.parametrize(
    ("host", "cap", "expected"),
    [
        (["baseline", "avx2", "avx512"], "", "avx512"),
        (["baseline", "avx2", "avx512"], " AVX2 ", "avx2"),
        (["baseline", "avx2"], "avx512", "avx2"),
        (["baseline", "avx2"], "baseline", "baseline"),
        (["neon"], "baseline", "neon"),
    ],
)
def test_the_environment_caps_the_tier_and_never_raises_it(monkeypatch, host, cap, expected):
    monkeypatch.setattr(tiers, "host_tiers", lambda: [TIERS[name] for name in host])
    monkeypatch.setenv("LANEWISE_CPU_TIER", cap)
    monkeypatch.setenv("LANEWISE_CHECK_BOUNDS", "1")
    with use_tier(None):
        assert (active_tier().name, active_tier().check_bounds) == (expected, True)


def test_an_unknown_tier_or_processor_is_named(monkeypatch):
    monkeypatch.setenv("LANEWISE_CPU_TIER", "sse9")
    with use_tier(None), pytest.raises(lw.UnsupportedTarget, match="LANEWISE_CPU_TIER must be one of"):
        active_tier()
    monkeypatch.setattr(tiers, "machine", lambda: "riscv64")
    with pytest.raises(lw.UnsupportedTarget, match="riscv64"):
        host_tiers.__wrapped__()


def test_windows_on_arm_runs_a_python_for_x86_and_refuses_its_own(monkeypatch):
    monkeypatch.setattr(tiers, "HOST", "windows")
    monkeypatch.setattr(tiers.llvm_library, "host_features", lambda: set(tiers.TIERS["baseline"].features))
    monkeypatch.setenv("PROCESSOR_ARCHITEW6432", "ARM64")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "version", "3.12.10 (main) [MSC v.1943 64 bit (AMD64)]")
        assert [tier.name for tier in host_tiers.__wrapped__()] == ["baseline"]
        patch.setattr(sys, "version", "3.12.10 (main) [MSC v.1943 64 bit (ARM64)]")
        with pytest.raises(lw.UnsupportedTarget, match="Windows for Arm, kernels need a Python that is built for x86"):
            host_tiers.__wrapped__()
