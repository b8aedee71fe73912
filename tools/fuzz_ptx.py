"""Fuzzes the PTX parser, printer, checker and transpiler, guided by coverage. It needs atheris, from the group `full`.

    python tools/fuzz_ptx.py -max_total_time=600     # any libFuzzer option works
    python tools/fuzz_ptx.py build/fuzz-ptx/crash-*  # try failing inputs again

A run stops at the first exception other than `lw.Error`, or at text that does not print to a fixed point, and saves
that input. What it has learnt stays in build/fuzz-ptx/corpus, where more seeds may be put.
"""

import random
import shutil
import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build" / "fuzz-ptx"
GUIDING_PACKAGES = [f"lanewise.ptx.{name}" for name in ("text", "checker", "transpiler")]


def main():
    sys.path.insert(0, str(ROOT))
    from tests.ptx.text import fuzzing

    # The samples load every stage. Only those are instrumented, since counters in NumPy or the table would be noise.
    for sample in fuzzing.SAMPLES:
        fuzzing.examine(sample.read_bytes())
    for name, module in list(sys.modules.items()):
        if name.startswith(tuple(GUIDING_PACKAGES)):
            instrument(module)

    def mutate(data, max_size, seed):
        chance = random.Random(seed)
        return atheris.Mutate(data, max_size) if chance.random() < 0.25 else fuzzing.mutate(data, chance)[:max_size]

    corpus = FOLDER / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for sample in fuzzing.SAMPLES:
        shutil.copy(sample, corpus)
    has_inputs = any(not argument.startswith("-") for argument in sys.argv[1:])
    defaults = ["-max_len=4096", "-timeout=30", f"-artifact_prefix={FOLDER}/", *([] if has_inputs else [str(corpus)])]
    atheris.Setup([sys.argv[0], *defaults, *sys.argv[1:]], fuzzing.examine, custom_mutator=mutate)
    atheris.Fuzz()


def instrument(module):
    """Adds coverage counters to the functions and methods that a module defines."""
    own = [item for item in vars(module).values() if getattr(item, "__module__", None) == module.__name__]
    for item in own:
        for function in vars(item).values() if isinstance(item, type) else [item]:
            if getattr(getattr(function, "__code__", None), "co_filename", None) == module.__file__:
                atheris.instrument_func(function)


if __name__ == "__main__":
    main()
