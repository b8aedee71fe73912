import collections
import json
import os
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy names such as "bfloat16")
import pytest

# Tests keep their compiled kernels apart from the user's.
BUILD = Path(__file__).parents[1] / "build"
os.environ.setdefault("LANEWISE_CACHE_DIR", str(BUILD / "test-cache"))
os.environ.setdefault("LANEWISE_TEST_PTX_CACHE", str(BUILD / "test-ptx"))
# ONNX Runtime's wheels report to Microsoft unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
pytest.register_assert_rewrite("tests.harness")

CASE_NUMBER = pytest.StashKey[int]()


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled(count): all but `count` evenly spread cases are marked `full`")
    config.addinivalue_line("markers", "litert: runs a TFLite model")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    functions = collections.defaultdict(list)
    for item in items:
        if not item.get_closest_marker("full"):
            functions[item.nodeid.partition("[")[0]].append(item)
    for cases in functions.values():
        marker = cases[0].get_closest_marker("sampled")
        count = min(marker.args[0], len(cases)) if marker else len(cases)
        kept = [cases[number * len(cases) // count] for number in range(count)]
        for number, item in enumerate(kept):
            item.stash[CASE_NUMBER] = number
        for item in set(cases).difference(kept):
            item.add_marker(pytest.mark.full)


def pytest_runtest_setup(item):
    from tests.harness import depth

    # Not every system has a LiteRT that runs.
    if ".tflite" in item.name or item.get_closest_marker("litert"):
        pytest.importorskip("ai_edge_litert")
    depth.is_full_suite = "not full" not in item.config.option.markexpr
    depth.case_number = item.stash.get(CASE_NUMBER, 0)


@pytest.fixture(scope="session")
def models():
    """The folder of pretrained test models."""
    if not (folder := os.environ.get("LANEWISE_TEST_MODELS")):
        pytest.skip("LANEWISE_TEST_MODELS does not name a folder of test models")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def expected(models):
    """Reads what a third party's decoder found: a parsed .json file, or the path of any other."""

    def read(name):
        path = models.parent / "expected" / name
        return json.loads(path.read_text()) if path.suffix == ".json" else path

    return read
