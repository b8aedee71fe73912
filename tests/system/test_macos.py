"""What the code assumes of macOS, held against Apple's headers and libSystem's exports. No Mac is needed or used."""

import re
import struct
from dataclasses import replace

import pytest

from lanewise.codegen import compiler
from lanewise.codegen.symbols import undefined_symbols
from lanewise.codegen.tiers import TIERS, host_tiers
from lanewise.lang.native import trace_functions
from lanewise.runtime.native.calls import entry_points
from lanewise.system import HOST, float_mode, loading, primitives, threads
from lanewise.system.abis import ABIS
from tests.export.toolchain import succeed, zig

pytestmark = [pytest.mark.full, pytest.mark.parametrize("processor", ["x86_64", "aarch64"])]

HEADERS = ["fenv.h", "math.h", "pthread.h", "stddef.h", "stdlib.h", "string.h", "strings.h", "sys/mman.h", "time.h"]
# Each function that Python calls through ctypes, as it is called. An argument without a type is passed as an int.
CALLED_FROM_PYTHON = {
    "pthread_mutex_init": "i32 ptr ptr",
    "pthread_cond_init": "i32 ptr ptr",
    "pthread_condattr_init": "i32 ptr",
    "pthread_condattr_destroy": "i32 ptr",
    "pthread_attr_init": "i32 ptr",
    "pthread_attr_destroy": "i32 ptr",
    "pthread_attr_setstacksize": "i32 ptr i64",
    "pthread_create": "i32 ptr ptr ptr ptr",
    "pthread_join": "i32 ptr ptr",
    "mprotect": "i32 ptr i64 i32",
    "fegetenv": "i32 ptr",
    "fesetenv": "i32 ptr",
}


def build(folder, processor, source, *options):
    (folder / "check.c").write_text("".join(f"#include <{header}>\n" for header in HEADERS) + source)
    succeed(zig(), "cc", "-target", f"{processor}-macos", "-O0", *options, "-o", folder / "out", folder / "check.c")
    return (folder / "out").read_bytes()


def signatures_in(ir):
    """Each declared function's result and parameters. A header may link a function under another name."""
    declarations = re.findall(r'(?m)^declare (.*?)@(?:"\\01_)?([\w$]+)"?\((.*)\)', ir)
    return {name: " ".join(re.findall(r"\b(?:void|ptr|i\d+)\b|\.\.\.", f"{a} {b}")) for a, name, b in declarations}


def test_each_call_has_the_name_and_signature_of_apples_header(tmp_path, processor):
    ours = signatures_in(primitives.DEFINITIONS["macos"]) | CALLED_FROM_PYTHON
    source = f"void *used[] = {{{', '.join(ours)}}};"
    assert signatures_in(build(tmp_path, processor, source, "-S", "-emit-llvm").decode()) == ours


def test_sizes_and_constants_are_apples(tmp_path, processor):
    (clock,) = re.findall(r"clock_gettime_nsec_np\(i32 (\d+)\)", primitives.DEFINITIONS["macos"])
    facts = [
        f"CLOCK_UPTIME_RAW == {clock}",
        f"sizeof(pthread_mutex_t) <= {primitives.OPAQUE_BYTES} && _Alignof(pthread_mutex_t) <= 8",
        f"sizeof(pthread_cond_t) <= {primitives.OPAQUE_BYTES} && _Alignof(pthread_cond_t) <= 8",
        f"sizeof(pthread_attr_t) <= {threads.ATTRIBUTES_BYTES}",
        f"sizeof(pthread_condattr_t) <= {threads.ATTRIBUTES_BYTES}",
        f"sizeof(fenv_t) <= {float_mode.ENVIRONMENT_BYTES}",
        "sizeof(struct timespec) == 16 && offsetof(struct timespec, tv_nsec) == 8",
        # A stack must be whole pages.
        f"{threads.STACK_BYTES} % 16384 == 0",
    ]
    assert build(tmp_path, processor, "".join(f'_Static_assert({fact}, "");\n' for fact in facts), "-c")


def test_libsystem_exports_every_symbol(tmp_path, processor):
    names = [*primitives.externals("macos"), *CALLED_FROM_PYTHON, *ABIS["macos"].helpers, "_FE_DFL_ENV"]
    declarations = "".join(f'extern char symbol{k} __asm("_{name}");\n' for k, name in enumerate(names))
    uses = ", ".join(f"&symbol{k}" for k in range(len(names)))
    program = build(tmp_path, processor, f"{declarations} void *used[] = {{{uses}}}; int main(void) {{ return 0; }}")
    assert all(f"_{name}\0".encode() in program for name in names)


def target_for(processor):
    tier = TIERS["neon" if processor == "aarch64" else "avx2"]
    return replace(tier, system="macos", triple=ABIS["macos"].triples[tier.family])


@pytest.mark.skipif(HOST != "linux", reason="Windows has no JITLink, and macOS adds the underscores itself")
def test_jitlink_takes_the_scheduler_as_mach_o(processor):
    """It is linked, and never called."""
    target = target_for(processor)
    code = compiler.emit_object(trace_functions(*entry_points(), tier=target).text(), target)
    imports = {f"_{name}": loading.function_address("abort") for name in undefined_symbols(code)}
    exports = [f"_{function.__name__}" for function in entry_points()]
    addresses = loading.JitLink(compiler.target_machine(host_tiers()[0])).link(code, imports, exports)
    assert len(set(addresses.values()) - {0}) == len(exports)


def test_objects_name_their_processor_and_prefix_their_symbols(processor):
    code = compiler.emit_object("define void @kernel() { ret void }", target_for(processor))
    cpu_type = {"x86_64": 0x0100_0007, "aarch64": 0x0100_000C}[processor]
    assert struct.unpack_from("<II", code) == (0xFEEDFACF, cpu_type) and b"\0_kernel\0" in code
