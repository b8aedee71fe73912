import numpy as np
import pytest

from lanewise import lang
from lanewise.codegen.tiers import host_tiers
from lanewise.lang import Ptr, f32, i64, u64
from lanewise.lang.native import ctypes_function, load_functions


def sort(keys: Ptr[u64], spare: Ptr[u64], count: i64, best: i64) -> None:
    lang.sort_keys(keys, spare, count, best=best)


def there_and_back(scores: Ptr[f32], keys: Ptr[u64], positions: Ptr[i64], count: i64) -> None:
    with lang.loop(count) as k:
        keys[k] = lang.score_key(scores[k], k)
        scores[k], positions[k] = lang.key_score(keys[k]), lang.key_position(keys[k])


def compiled(body, tier=None):
    return ctypes_function(body, load_functions(body, tier=tier)[0])


def awkward_keys(count, rng):
    yield rng.integers(0, 2**64, count, np.uint64)
    yield rng.integers(0, 2**64, count, np.uint64) >> rng.integers(0, 64, count, np.uint64)
    yield rng.integers(0, 3, count, np.uint64) << np.uint64(60) | rng.permutation(count).astype(np.uint64)
    yield np.arange(count, dtype=np.uint64)[::-1].copy()
    yield np.full(count, 7, np.uint64)


@pytest.mark.parametrize("tier", host_tiers(), ids=lambda tier: tier.name)
def test_the_least_keys_come_first_in_order_and_none_is_lost(tier):
    run, rng = compiled(sort, tier), np.random.default_rng(0)
    for count in (0, 1, 2, 24, 25, 26, 100, 1000, 20000):
        for keys in awkward_keys(count, rng):
            for best in (count, count // 3, 1, 2**62):
                result, spare = keys.copy(), np.zeros(count + 1, np.uint64)
                run(result.ctypes.data, spare.ctypes.data, count, best)
                np.testing.assert_array_equal(result[:best], np.sort(keys)[:best])
                np.testing.assert_array_equal(np.sort(result), np.sort(keys))
                assert spare[-1] == 0


def test_score_keys_order_by_descending_score_then_position():
    scores = np.float32([0.5, -0.0, np.inf, -1, 0.0, 1e-45, -np.inf, 0.5, -1e-45, 3e38])
    back, keys, positions = scores.copy(), np.zeros(10, np.uint64), np.zeros(10, np.int64)
    compiled(there_and_back)(back.ctypes.data, keys.ctypes.data, positions.ctypes.data, 10)
    np.testing.assert_array_equal(np.argsort(keys), np.argsort(-scores, kind="stable"))
    np.testing.assert_array_equal(back, scores)
    np.testing.assert_array_equal(positions, range(10))
