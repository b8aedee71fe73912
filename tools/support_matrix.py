"""Writes docs/support.md from the registry and the tests: python -m tools.support_matrix

A level counts as reached when a test of it exists, since the suite holds that test to passing.
"""

import ast
import importlib
import re
from pathlib import Path

from lanewise.codegen.tiers import TIERS
from lanewise.ops.boxdecode import PROFILES
from lanewise.ops.superpoint.params import DEFAULTS as KEYPOINT_PROFILES
from lanewise.registry import _BUILT_IN, find_operation
from tests.harness.device import ARCHITECTURES
from tests.models.test_real_models import OTHERS, REAL
from tools.gpu_report import cards_that_passed
from tools.ptx_coverage import markdown_table

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/support.md"

# No test can tell which machines the suite has passed on. Add a tier after such a run.
TIERS_RUN_ON_HARDWARE = ("baseline", "avx2", "avx512")
GPUS_RUN_ON = cards_that_passed()
WITHOUT_HARDWARE = {"neon": "emulated"}

TEXT = """\
# Support matrix

<!-- Written by `python -m tools.support_matrix`. Change the code, the tests or that tool, then run it again. -->

How far each system and each operation has been checked. No level stands for another.

## Systems

| System | Level | Evidence | Not tried |
| --- | --- | --- | --- |
| Linux on x86-64 | hardware | `make test` and `make test-full`. | |
| Linux on AArch64 | emulated | `make test-arm`, under qemu. | An Arm processor. |
| Windows on x86-64 | under Wine | `make test-windows` passes, against the same references as on Linux. \
The installed wheel finds Linux's boxes in a photo. | Windows itself, PyTorch, GPUs, and the PTX tests that need \
`ptxas`. LiteRT's own results for 8-bit models differ from Linux's, so those are not compared. |
| macOS on Apple silicon | compiled | Each system call, size and constant agrees with Apple's headers and \
libSystem's symbols. LLVM's JITLink links the scheduler's Mach-O object. | A Mac. |

`.github/workflows/test.yml` has a job for each of these, and has not run yet. [Exported code](export.md) has
its own evidence.

## CPU

{cpu}
| Level | Meaning |
| --- | --- |
| Host contract | A refused call writes nothing, a successful one allocates nothing, and plans pickle. |
| hardware | On a processor with this [tier](architecture.md#cpu-tiers), results agree with an independent reference. |
| emulated | `make test-arm` runs the tests on AArch64 under qemu. No Arm processor has run them. |
| Timed | [Performance](performance.md) has figures, and names the processor and tier. |

## GPU

{gpu_runs}

{gpu}
| Level | Meaning |
| --- | --- |
| Assembled | NVIDIA's `ptxas` assembles the kernels without spills, for {architectures}. |
| On the emulator | The [PTX emulator](ptx/emulator.md), with its sanitizer on, gives the CPU's bits. |
| On a GPU | `make test-gpu` has passed on a real card. |

{refusals}
[PTX coverage](ptx/coverage.md) lists which instructions a kernel can call, and which the emulator runs.

## Real models

Each goes through [`lw.Model`](model.md) with no hint, and gives what a third party's decoder found on photos.

{models}
## Decoder profiles

Each cell lists the tasks of a [BoxDecode profile](ops/boxdecode.md#profiles) that have this evidence.

{boxes}
| Evidence | Meaning |
| --- | --- |
| Real model | A pretrained model, on photos, gives the results that a third party's decoder found. |
| Reference | Random heads give the results of a float64 NumPy version of the model's equations. |
| Planted box | A known box, encoded into an empty head, is found. |
| Like another | The same numbers give the same results as through `yolov8` or `yolo_dfl`. |

The real model of `ssd` is UltraFace, which gives probabilities. No real model has tested the priors `ssd300` and
`mobilenet`.

For [SuperPoint's profiles](ops/superpoint.md), the reference runs on noise and on planted points.

{points}"""


def text_of(pattern):
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob(pattern)))


def yes(reached):
    return "yes" if reached else "no"


def linked(name):
    return f"[`{name}`](ops/{name}.md)"


def is_timed(name, *, on_gpu):
    """Whether the page of figures has one of the operation's benchmark cases."""
    cases = re.findall(rf"(?<![\w/-])(?:cuda/|gpu/)?{name}/[\w./-]+", text_of("docs/performance.md"))
    return any(bool(re.search("cuda|gpu", case)) == on_gpu for case in cases)


def cpu_row(name):
    tests = text_of(f"tests/ops/{name}/*.py")
    # The harness's `run` takes every build unless it is given others.
    on_every_tier = re.search(rf"EVERY_(BUILD|TIER)|\brun\({name}, (?!.*builds=).*\)\n", tests)
    tiers = ["hardware" if tier in TIERS_RUN_ON_HARDWARE else WITHOUT_HARDWARE[tier] for tier in TIERS]
    levels = tiers if on_every_tier else ["not compared"] * len(TIERS)
    return linked(name), yes("check_module_api(" in tests), *levels, yes(is_timed(name, on_gpu=False))


def gpu_row(name):
    has_kernels = "cuda" in find_operation(name).targets
    tests = text_of(f"tests/ops/{name}/test_cuda*.py") if has_kernels else ""
    emulated = "run_on_device(" in tests
    levels = has_kernels, "assembled_ptx(" in tests, emulated, emulated and GPUS_RUN_ON, is_timed(name, on_gpu=True)
    return linked(name), *map(yes, levels)


def refusals_in(source):
    """The message of each `raise` in this source, whether it is written there or in the assignment before it."""
    for node in ast.walk(ast.parse(source)):
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list) and block and isinstance(block[-1], ast.Raise):
                first = block[-1].exc.args[0]
                message = block[-2].value if isinstance(first, ast.Name) else first
                parts = message.values if isinstance(message, ast.JoinedStr) else [message]
                yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in parts)


def gpu_refusals():
    rows = [
        (linked(name), message)
        for name in _BUILT_IN
        for pattern in ("cuda.py", "cuda/*.py")
        for message in refusals_in(text_of(f"src/lanewise/ops/{name}/{pattern}"))
    ]
    if not rows:
        return "The GPU kernels take every parameter value that the CPU's do.\n"
    introduction = "The GPU kernels take every parameter value that the CPU's do, apart from these.\n\n"
    return introduction + markdown_table(("Operation", "Refused at preparation"), rows)


def cases_of(module, test):
    """The cases that a test is parametrised with."""
    marks = getattr(importlib.import_module(f"tests.ops.{module}"), test).pytestmark
    (mark,) = (mark for mark in marks if mark.name == "parametrize")
    return set(mark.args[1])


def named_in_tests(pattern, is_wanted):
    """The string constants of each wanted test function in these files."""
    for node in ast.walk(ast.parse(text_of(pattern))):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_") and is_wanted(node):
            yield {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}


def model_rows():
    return [(f"`{file}`", f"`{preset}`", f"`{profile}`", task) for file, _, preset, profile, task in REAL + OTHERS]


def box_rows(real):
    reference = cases_of("boxdecode.test_profiles", "test_random_heads_decode_as_their_model_does")
    for names in named_in_tests("tests/ops/boxdecode/test_*.py", lambda test: "assert_matches" in ast.unparse(test)):
        reference |= {(name, "obb") for name in PROFILES if {name, "obb"} <= names}
    evidence = (
        real,
        reference,
        {(name, "detect") for name in cases_of("boxdecode.test_profiles", "test_a_planted_box_is_found")},
        cases_of("boxdecode.test_profiles", "test_related_heads_give_the_same_keypoints_and_masks"),
    )
    for name, profile in PROFILES.items():
        if lacking := [task for task in profile.tasks if not any((name, task) in cases for cases in evidence)]:
            raise LookupError(f"no test covers {', '.join(lacking)} of the profile {name}")
        cells = (", ".join(task for task in profile.tasks if (name, task) in cases) or "none" for cases in evidence)
        yield f"`{name}`", *cells


def point_rows(real):
    reference = cases_of("superpoint.test_superpoint", "test_any_size_radius_and_border")
    return [(f"`{name}`", yes((name, "points") in real), yes(name in reference)) for name in KEYPOINT_PROFILES]


def page():
    real = {(profile, task) for *_, profile, task in REAL + OTHERS}
    cpu_header = "Operation", "Host contract", *(f"`{tier}`" for tier in TIERS), "Timed"
    gpu_header = "Operation", "Has kernels", "Assembled", "On the emulator", "On a GPU", "Timed"
    return TEXT.format(
        cpu=markdown_table(cpu_header, map(cpu_row, _BUILT_IN)),
        gpu_runs=f"The tests have run on {', '.join(GPUS_RUN_ON)}."
        if GPUS_RUN_ON
        else "**No real GPU has run any of this.**",
        gpu=markdown_table(gpu_header, map(gpu_row, _BUILT_IN)),
        architectures=", ".join(ARCHITECTURES),
        refusals=gpu_refusals(),
        models=markdown_table(("Model", "Preset", "Profile", "Task"), model_rows()),
        boxes=markdown_table(("Profile", "Real model", "Reference", "Planted box", "Like another"), box_rows(real)),
        points=markdown_table(("Profile", "Real model", "Reference"), point_rows(real)),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
