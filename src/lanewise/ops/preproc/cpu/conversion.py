"""Colour conversion of one register of pixels. Lanes stay in their 16-byte blocks, so no step crosses one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Value, i16, i32, u8, u16
from lanewise.ops.preproc import color


def converted(conversion: str, components: Sequence[Value], matrix: Any) -> Sequence[Value]:
    """The u8 channels for u8 components. Chroma has half as many lanes as luma."""
    if conversion == "none":
        return components
    if conversion == "rgb_to_gray":
        levels = [color.gray_level(*quarter) for quarter in zip(*map(_quarters, components), strict=True)]
        return [lang.narrow_blocks(lang.narrow_blocks(*levels[:2], i16), lang.narrow_blocks(*levels[2:], i16), u8)]
    halves = [_yuv_half(half, *components, matrix) for half in (0, 1)]
    channels = [lang.narrow_blocks(lower, upper, u8) for lower, upper in zip(*halves, strict=True)]
    return channels if conversion == "yuv_to_rgb" else channels[::-1]


def _quarters(levels: Value) -> list[Value]:
    return [quarter for half in lang.widen_blocks(levels) for quarter in lang.widen_blocks(half.view(u16))]


def _yuv_half(half: int, y: Value, u: Value, v: Value, matrix: Any) -> list[Value]:
    """Red, green and blue, as i16 before clipping, for the lower or the upper eight pixels of each block."""
    level = color.above_black(y, matrix)
    pairs = [pair for pair in range(u.lanes) if pair // 4 % 2 == half]
    chroma = _widened(u, pairs), _widened(v, pairs)
    even, odd = (color.yuv_sums(_widened(level, [2 * k + side for k in pairs]), *chroma, matrix) for side in (0, 1))
    upper_words = [lane | 1 if lane % 2 == 0 else u.lanes + lane for lane in range(u.lanes)]
    return [
        lang.shuffle(lang.concat(first.view(i16), second.view(i16)), upper_words) >> color.YUV_BITS - 16
        for first, second in zip(even, odd, strict=True)
    ]


def _widened(levels: Value, lanes: Sequence[int]) -> Value:
    return lang.shuffle(levels, [byte for lane in lanes for byte in (lane, None, None, None)]).view(i32)
