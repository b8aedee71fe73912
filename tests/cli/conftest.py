import json
from typing import NamedTuple

import pytest

from lanewise.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def lanewise(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Further arguments are passed whole."""
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: Result(main([*line.split(), *map(str, more)]), *capsys.readouterr())
