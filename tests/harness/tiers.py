"""What outside tests lasts for the life of a process: the CPU tier, the loaded kernels and the cached plans."""

from contextlib import contextmanager

from lanewise.authoring import program
from lanewise.codegen import tiers
from lanewise.vision import calls, conversions


@contextmanager
def use_tier(tier):
    """Plans and high-level objects that have already run keep their code. The one-line functions plan again."""
    earlier = tiers._chosen
    _choose(tier)
    try:
        yield
    finally:
        _choose(earlier)


def _choose(tier):
    tiers._chosen = tier
    forget_plans()


def loaded_kernel_count():
    return len(program._loaded)


def forget_plans():
    """Empties the cache of the one-line functions, which frees the device memory that its plans hold."""
    calls.bind_cached.cache_clear()
    conversions._cast_to.cache_clear()
    calls._plans.clear()
