"""Input just past a limit, or far past it, is refused before it costs memory or time."""

import json
import subprocess
import sys

import pytest

from tests.stress import limits


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, limits.__file__, tmp_path_factory.mktemp("limits")]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_each_refusal_is_ours_and_names_the_limit(outcomes):
    faults = [
        f"{name}: {message}"
        for name, (limit, _) in limits.ATTEMPTS.items()
        for is_ours, message in outcomes[name]
        if not (is_ours and limit in message)
    ]
    assert not faults, "\n".join(faults)
