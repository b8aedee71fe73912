"""Changes the CPU tier, which outside tests stays the same for the life of a process."""

from contextlib import contextmanager

from lanewise.codegen import tiers
from lanewise.vision import recent_plans


@contextmanager
def use_tier(tier):
    """Plans and everyday objects that have already run keep their code. The one-line functions plan again."""
    earlier = tiers._chosen
    _choose(tier)
    try:
        yield
    finally:
        _choose(earlier)


def _choose(tier):
    tiers._chosen = tier
    recent_plans._kept_plan.cache_clear()
    recent_plans.latest_of.cache_clear()
