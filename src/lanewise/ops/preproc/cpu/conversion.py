"""Colour conversion of one register of pixels. Lanes stay in their 16-byte blocks, so no step crosses one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Value, i16, i32, u8, u16, u32
from lanewise.ops.preproc import color
from lanewise.ops.preproc.cpu.planes import Samples


def converted(conversion: str, components: Sequence[Samples], matrix: Any) -> Sequence[Value]:
    """The u8 channels. Chroma has half as many samples as luma."""
    if conversion == "none":
        return [component.packed() for component in components]
    if conversion == "rgb_to_gray":
        first, second, third, fourth = map(color.gray_level, *map(_quarters, components))
        return [lang.narrow_blocks(lang.narrow_blocks(first, second, i16), lang.narrow_blocks(third, fourth, i16), u8)]
    y, u, v = components
    level = y._replace(loaded=color.above_black(y.loaded, matrix))
    halves = [_yuv_half(half, level, u, v, matrix) for half in (0, 1)]
    channels = [lang.narrow_blocks(lower, upper, u8) for lower, upper in zip(*halves, strict=True)]
    return channels if conversion == "yuv_to_rgb" else channels[::-1]


def _quarters(samples: Samples) -> list[Value]:
    return [quarter for half in lang.widen_blocks(samples.packed()) for quarter in lang.widen_blocks(half.view(u16))]


def _yuv_half(half: int, level: Samples, u: Samples, v: Samples, matrix: Any) -> list[Value]:
    """Red, green and blue, as i16 before clipping, for the lower or the upper eight pixels of each block."""
    pairs = [pair for pair in range(len(u.places)) if pair // 4 % 2 == half]
    even, odd = (
        color.yuv_sums(level.widened([2 * k + side for k in pairs]), u.widened(pairs), v.widened(pairs), matrix)
        for side in (0, 1)
    )
    # The upper words of two neighbours' sums, side by side.
    words = [(a.view(u32) >> 16).view(i32) | b & 0xFFFF0000 for a, b in zip(even, odd, strict=True)]
    return [both.view(i16) >> color.YUV_BITS - 16 for both in words]
