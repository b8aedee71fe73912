import pytest

from tests.test_docs import ROOT, run_examples


@pytest.mark.full
def test_the_examples_that_need_optional_packages_run(tmp_path):
    """They are fenced as `py`, which the default run of the manual leaves out."""
    pytest.importorskip("torch")
    pytest.importorskip("supervision")
    text = (ROOT / "docs" / "integrations.md").read_text(encoding="utf-8")
    assert "```py\n" in text
    run_examples(text.replace("```py\n", "```python\n"), tmp_path / "integrations_page.py")
