"""The emulator is a witness for the compiler only while it shares no code with it but the table and the parser."""

import subprocess
import sys

LAUNCH = """
import sys
from lanewise import ptx
ptx.emulate(".version 8.0 .target sm_80 .entry empty() { ret; }", grid=1, block=1)
print(*sys.modules)
"""
COMPILER = ("llvmlite", "lanewise.codegen", "lanewise.lang", "lanewise.ptx.calls", "lanewise.ptx.hardware")


def test_emulating_text_loads_no_part_of_the_compiler():
    loaded = subprocess.run([sys.executable, "-c", LAUNCH], capture_output=True, text=True, check=True).stdout.split()
    assert "lanewise.ptx.emulator.decoder" in loaded
    assert not [name for name in loaded if name.startswith(COMPILER)]
