"""Converts a register of a frame's samples to the model's colours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lanewise import lang
from lanewise.lang import Value, i16, i32, u8, u16, u32
from lanewise.stages.pixels import color
from lanewise.stages.pixels.cpu.planes import Samples

if TYPE_CHECKING:
    from lanewise.stages.pixels.sources import Source


def converted(source: Source, components: Sequence[Samples]) -> Sequence[Value]:
    """The u8 channels of one register of pixels. Lanes stay in their 16-byte blocks, so no step crosses one."""
    if source.conversion == "none":
        channels = [component.packed() for component in components]
    elif source.conversion == "luma_to_full_range":
        lower, upper = lang.widen_blocks(color.above_black(components[0].packed(), source.matrix))
        channels = [lang.narrow_blocks(color.full_range(lower), color.full_range(upper), u8)]
    else:
        channels = _rgb(components, source.matrix)
    if source.gray_weights:
        return [_gray(source.gray_weights, channels)]
    return channels[::-1] if source.conversion == "yuv_to_bgr" else channels


def _gray(weights: str, rgb: Sequence[Value]) -> Value:
    quarters = zip(*map(_quarters, rgb), strict=True)
    first, second, third, fourth = (color.gray_level(weights, *quarter) for quarter in quarters)
    return lang.narrow_blocks(lang.narrow_blocks(first, second, i16), lang.narrow_blocks(third, fourth, i16), u8)


def _quarters(levels: Value) -> list[Value]:
    return [quarter for half in lang.widen_blocks(levels) for quarter in lang.widen_blocks(half.view(u16))]


def _rgb(yuv: Sequence[Samples], matrix: Any) -> list[Value]:
    y, u, v = yuv
    level = y._replace(loaded=color.above_black(y.loaded, matrix))
    halves = [_yuv_half(half, level, u, v, matrix) for half in (0, 1)]
    return [lang.narrow_blocks(lower, upper, u8) for lower, upper in zip(*halves, strict=True)]


def _yuv_half(half: int, level: Samples, u: Samples, v: Samples, matrix: Any) -> list[Value]:
    """Red, green and blue, as i16 before clipping, for the lower or the upper eight pixels of each block."""
    pairs = [pair for pair in range(len(level.places) // 2) if pair // 4 % 2 == half]
    sharing = len(level.places) // len(u.places)

    def sums(side: int) -> list[Value]:
        pixels = [2 * pair + side for pair in pairs]
        chroma = [pixel // sharing for pixel in pixels]
        if lang.target().family == "x86":
            return _paired_sums(level.centred_pairs(pixels), u.centred_pairs(chroma), v.centred_pairs(chroma), matrix)
        return color.yuv_sums(level.widened(pixels), u.widened(chroma), v.widened(chroma), matrix)

    even, odd = sums(0), sums(1)
    # The upper words of two neighbours' sums, side by side:
    #
    #     even  [low high]    odd  [low high]    ->    [even's high, odd's high]
    words = [(a.view(u32) >> 16).view(i32) | (b & 0xFFFF0000) for a, b in zip(even, odd, strict=True)]
    return [both.view(i16) >> (color.YUV_BITS - 16) for both in words]


def _paired_sums(level: Value, u: Value, v: Value, matrix: Any) -> list[Value]:
    """`color.yuv_sums` from `Samples.centred_pairs`. Most x86 processors multiply i16 pairs twice as fast as i32."""

    def times(pairs: Value, factor: Value) -> Value:
        low_and_high = (factor & 0xFF) | ((factor >> 8) << 16)
        return lang.multiply_add_pairs(pairs, i32.x(pairs.lanes // 2)(low_and_high).view(i16))

    luma = times(level, matrix.luma) + (128 * matrix.luma + (1 << (color.YUV_BITS - 1)))
    return [
        luma + times(v, matrix.red_v),
        luma - (times(v, matrix.green_v) + times(u, matrix.green_u)),
        luma + times(u, matrix.blue_u),
    ]
