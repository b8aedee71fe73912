import json
import os
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy names such as "bfloat16")
import pytest

# Tests keep their compiled kernels apart from the user's.
os.environ.setdefault("LANEWISE_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "test-cache"))
# ONNX Runtime's wheels report to Microsoft unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
pytest.register_assert_rewrite("tests.harness")


@pytest.fixture(scope="session")
def models():
    """The folder of pretrained test models."""
    if not (folder := os.environ.get("LANEWISE_TEST_MODELS")):
        pytest.skip("LANEWISE_TEST_MODELS does not name a folder of test models")
    return Path(folder)


@pytest.fixture(scope="session")
def expected(models):
    """Reads what a third party's decoder found: a parsed .json file, or the path of any other."""

    def read(name):
        path = models.parent / "expected" / name
        return json.loads(path.read_text()) if path.suffix == ".json" else path

    return read
