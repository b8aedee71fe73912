"""Heads to decode. They need only NumPy."""

import numpy as np


def noise(profile, rows, columns, depth=40, batch=1, seed=0):
    rng = np.random.default_rng(seed)
    logits, grid = (rng.standard_normal((batch, channels, rows, columns), np.float32) for channels in (65, depth))
    return [2 * logits, grid, rng.uniform(-0.1, 1, (batch, 1, rows, columns)).astype(np.float32)][
        : 2 + (profile == "xfeat")
    ]


def planted(profile, points, rows=3, columns=17):
    """Heads that are cold except at `points`, which maps (x, y) to a logit. The rest of a cell has the logit 0."""
    logits, grid, *reliability = noise(profile, rows, columns)
    logits[:, :64], logits[:, 64] = -np.inf, 0
    for (x, y), logit in points.items():
        logits[0, y % 8 * 8 + x % 8, y // 8, x // 8] = logit
    return [logits, grid, *map(np.ones_like, reliability)]


def stored_as(heads, dtype, layout):
    """The heads in another format, their `head_quant`, and the float32 heads that they stand for."""
    quants = None
    if "int" in dtype:
        quants = [(scale, 100 * dtype.startswith("u") + 3) for scale in (0.1, 0.05, 0.01)]
        stored = [(head / s + z).astype(dtype) for head, (s, z) in zip(heads, quants, strict=True)]
        heads = [(q.astype(np.float32) - z) * np.float32(s) for q, (s, z) in zip(stored, quants, strict=True)]
    else:
        stored = [head.astype(dtype) for head in heads]
        heads = [head.astype(np.float32) for head in stored]
    if layout == "nhwc":
        stored = [head.transpose(0, 2, 3, 1).copy() for head in stored]
    return stored, quants, heads
