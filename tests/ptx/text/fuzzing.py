"""The mutations and the properties of the fuzzer. tools/fuzz_ptx.py guides them by coverage."""

import contextlib
import re
from pathlib import Path

import lanewise as lw
from lanewise import ptx
from lanewise.ptx.checker.module import problems

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.ptx"))

_TOKEN = re.compile(rb"\.?[\w$%]+|\s+|.", re.DOTALL)
_EDGES = b"0 1 -1 64 255 4294967296 18446744073709551615 1e999 0f7FC00000 0d8000000000000001 1.5 _ << ? / ~ # /* //"
WORDS = sorted({*_EDGES.split(), *(word for sample in SAMPLES for word in _TOKEN.findall(sample.read_bytes()))})


def mutate(data, random):
    """Changes whole tokens and lines, since most changes of single bytes end at the first syntax error."""
    parts = data.splitlines(keepends=True) if random.random() < 0.3 else _TOKEN.findall(data)
    places = [index for index, part in enumerate(parts) if part.strip()]
    if not places:
        return random.choice(WORDS)
    at, other = random.choice(places), random.choice(places)
    alike = [word for word in (*WORDS, *parts) if _kind(word) == _kind(parts[at])]
    choices = [b"", parts[other], parts[at] + parts[other], random.choice(WORDS), parts[at] + random.choice(WORDS)]
    parts[at] = random.choice(alike if random.random() < 0.5 else choices)
    return b"".join(parts)


def _kind(word):
    return word.endswith(b"\n"), word[:1] == b".", word[:1].isdigit(), word[-1:].isalnum()


def examine(data):
    """Anything but an `lw.Error` escapes. Returns the last stage that accepted the text."""
    try:
        module = ptx.parse(data)
    except lw.Error:
        return "none"
    text = str(module)
    again = ptx.parse(text)
    assert again == module, "printing changed the tree"
    assert str(again) == text, "printing has no fixed point"
    if list(problems(module)):
        return "parse"
    with contextlib.suppress(ptx.TranspileError):
        compile(ptx.transpile(module), "<transpiled>", "exec")
        return "transpile"
    return "check"
