import pytest

import lanewise as lw
from tests.runtime.gated import Gate


@pytest.fixture
def start():
    """Makes runtimes. When the test ends, every gate opens and they drain."""
    runtimes = []

    def start(**options):
        runtimes.append(lw.Runtime(**{"threads": 2, **options}))
        return runtimes[-1]

    yield start
    for gate in Gate.every:
        gate.open()
    for runtime in runtimes:
        runtime.close()


@pytest.fixture
def runtime(start):
    return start()


@pytest.fixture
def gate():
    return Gate()
