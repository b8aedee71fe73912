"""Preproc step by step, with OpenCV and Pillow doing the resizing. It shares no code with the operation."""

import math
import platform
from fractions import Fraction

import cv2
import numpy as np
from PIL import Image

# On Arm, OpenCV's linear resize rounds differently.
IS_X86 = platform.machine() in ("x86_64", "AMD64")
OPENCV = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST, "area": cv2.INTER_AREA, "cubic": cv2.INTER_CUBIC}
PILLOW = {"pil_bilinear": Image.BILINEAR, "pil_bicubic": Image.BICUBIC, "pil_lanczos": Image.LANCZOS}
PACKED = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2], "bgra": [2, 1, 0], "gray": [0, 0, 0]}


def yuv_planes(source, arrays):
    """Y, U and V, each at the frame's size."""
    if source in ("yuyv", "uyvy"):
        frame = arrays[0].reshape(len(arrays[0]), -1, 2)
        y, chroma = (frame[..., 0], frame[..., 1]) if source == "yuyv" else (frame[..., 1], frame[..., 0])
        u, v = chroma[:, ::2], chroma[:, 1::2]
    else:
        height = len(arrays[0]) // 2 if source == "nv16" else len(arrays[0]) * 2 // 3
        y, *rest = arrays if len(arrays) > 1 else (arrays[0][:height], arrays[0][height:])
        if source == "i420":
            u, v = rest if len(rest) == 2 else rest[0].reshape(2, height // 2, -1)
        else:
            pairs = rest[0].reshape(len(rest[0]), -1, 2)
            u, v = (pairs[..., 1], pairs[..., 0]) if source == "nv21" else (pairs[..., 0], pairs[..., 1])
    down = 2 if source in ("nv12", "nv21", "i420") else 1
    return y, *(plane.repeat(down, 0).repeat(2, 1)[: y.shape[0], : y.shape[1]] for plane in (u, v))


def yuv_to_rgb(y, u, v, matrix, span, extra_bits=0):
    if (matrix, span) == ("bt601", "limited"):
        ky, rv, gv, gu, bu = 1220542, 1673527, 852492, 409993, 2116026
    else:
        kr, kb = map(Fraction, ("0.299", "0.114") if matrix == "bt601" else ("0.2126", "0.0722"))
        luma, chroma = (Fraction(255, 219), Fraction(255, 112)) if span == "limited" else (1, 2)
        if extra_bits and span == "full":
            luma, chroma = Fraction(1020, 1023), Fraction(2040, 1023)
        kg = 1 - kr - kb
        exact = luma, chroma * (1 - kr), chroma * kr * (1 - kr) / kg, chroma * kb * (1 - kb) / kg, chroma * (1 - kb)
        ky, rv, gv, gu, bu = (round(factor * 2**20) for factor in exact)
    y, u, v = y.astype(int), u.astype(int) - (128 << extra_bits), v.astype(int) - (128 << extra_bits)
    y = (np.maximum(y - (16 << extra_bits) * (span == "limited"), 0) * ky >> extra_bits) + 2**19
    red, green, blue = (term >> extra_bits for term in (rv * v, gv * v + gu * u, bu * u))
    return np.clip(np.stack([y + red, y - green, y + blue], -1) >> 20, 0, 255).astype(np.uint8)


def gray_of(rgb, weights):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if weights == "bt601" else np.uint8(np.rint(rgb.mean(2)))


def windowed(counts, window=None, percentiles=None):
    low, high = window or np.percentile(counts, percentiles)
    low, high = np.float32([low, max(high, low + 1)])
    return np.uint8(np.rint((np.float32(counts) - low) * np.float32(255) / (high - low)).clip(0, 255))


def colours(arrays, p):
    """`[h, w, channels]` in the model's colours."""
    if p.source == "gray16":
        gray = windowed(arrays[0].reshape(arrays[0].shape[:2]), p.window, p.percentiles)
        rgb = np.dstack([gray] * 3)
    elif p.source == "p010":
        planes = [plane >> 6 for plane in yuv_planes("nv12", arrays)]
        rgb = yuv_to_rgb(*planes, p.matrix, p.range, extra_bits=2)
        luma = windowed(planes[0], (0, 1023) if p.range == "full" else (64, 940))
        gray = luma if p.matrix == p.gray_weights else gray_of(rgb, p.gray_weights)
    elif p.source in PACKED:
        frame = arrays[0].reshape(*arrays[0].shape[:2], -1)
        rgb = np.ascontiguousarray(frame[..., PACKED[p.source]])
        gray = frame[..., 0] if p.source == "gray" else gray_of(rgb, p.gray_weights)
    else:
        planes = yuv_planes(p.source, arrays)
        rgb = yuv_to_rgb(*planes, p.matrix, p.range)
        luma = planes[0] if p.range == "full" else np.uint8(np.rint((planes[0] - 16.0) * 255 / 219).clip(0, 255))
        gray = luma if p.matrix == p.gray_weights else gray_of(rgb, p.gray_weights)
    return np.ascontiguousarray({"rgb": rgb, "bgr": rgb[..., ::-1], "gray": gray[..., None]}[p.color])


def detr_size(w, h, short_side, max_side):
    short, long = sorted((w, h))
    exact = max_side * short / long if max_side and long / short * short_side > max_side else short_side
    if round(exact) == short:
        return w, h
    sides = max(round(exact), 1), max(int(exact * long / short), 1)
    return sides if w < h else sides[::-1]


def insightface_size(w, h, width, height):
    if h / w > height / width:
        return max(int(height / (h / w)), 1), height
    return width, max(int(width * (h / w)), 1)


def scaled_size(w, h, p):
    rounded = {"nearest": round, "ceil": math.ceil}.get(p.size_rounding, math.floor)
    if p.short_side and p.size_rounding == "detr":
        return detr_size(w, h, p.short_side, p.max_side)
    if p.fit == "letterbox" and p.size_rounding == "insightface":
        return insightface_size(w, h, p.width, p.height)
    if p.short_side:
        short, long = p.short_side, p.short_side * max(w, h) / min(w, h)
        if p.max_side and long > p.max_side:
            short, long = max(rounded(p.max_side * min(w, h) / max(w, h)), 1), p.max_side
        return (short, rounded(long)) if w <= h else (rounded(long), short)
    if p.fit == "letterbox":
        ratio = min(p.width / w, p.height / h)
        return min(max(rounded(w * ratio), 1), p.width), min(max(rounded(h * ratio), 1), p.height)
    if p.fit == "crop":
        ratio = max(p.width / w, p.height / h)
        return max(rounded(w * ratio), p.width), max(rounded(h * ratio), p.height)
    return (w, h) if p.fit == "pad" else (p.width, p.height)


def linear_by_equations(image, width, height):
    """What OpenCV computes on x86."""

    def taps(source, scaled, is_across):
        position = np.float32((np.arange(scaled) + 0.5) * (1 / (scaled / source)) - 0.5)
        start = np.floor(position)
        fraction = np.where(is_across & ((start < 0) | (start >= source - 1)), np.float32(0), position - start)
        weights = [np.rint(share * 2048).astype(int) for share in (1 - fraction, fraction)]
        return [((start + k).astype(int).clip(0, source - 1), weights[k]) for k in (0, 1)]

    sums = sum(image[:, x] * weight[:, None] for x, weight in taps(image.shape[1], width, True)) >> 4
    total = sum(sums[y] * weight[:, None, None] >> 16 for y, weight in taps(image.shape[0], height, False))
    return np.uint8(total + 2 >> 2)


def keys(x):
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (x < 2) * -0.5 * (((x - 5) * x + 8) * x - 4))


TORCH = {
    "torch_bilinear": (1, lambda x: np.maximum(1 - x, 0)),
    "torch_bicubic": (2, keys),
    "torch_lanczos": (3, lambda x: (x < 3) * np.sinc(x) * np.sinc(x / 3)),
}


def torch_pass(image, scaled, resize):
    """PyTorch's antialiased resize of uint8, along the first axis."""
    support, shape = TORCH[resize]
    scale = len(image) / scaled
    stretch = max(scale, 1)
    centres = (np.arange(scaled)[:, None] + 0.5) * scale
    starts = np.maximum((centres - support * stretch + 0.5).astype(int), 0)
    stops = np.minimum((centres + support * stretch + 0.5).astype(int), len(image))
    taps = starts + np.arange((stops - starts).max())
    weights = (taps < stops) * shape(np.abs((taps - centres + 0.5) * (1 / stretch)))
    weights /= weights.cumsum(1)[:, -1:]
    bits = max(bits for bits in range(23) if int(weights.max() * 2**bits + 0.5) < 2**15)
    whole = np.trunc(weights * 2**bits + np.copysign(0.5, weights)).astype(int)
    sums = np.einsum("dk,dkxc->dxc", whole, image[np.minimum(taps, len(image) - 1)])
    return np.uint8(np.clip(sums + 2 ** (bits - 1) >> bits, 0, 255))


def resized(image, width, height, resize, pass_order="auto"):
    if resize in TORCH:
        return torch_pass(torch_pass(image.swapaxes(0, 1), width, resize).swapaxes(0, 1), height, resize)
    if resize in PILLOW and pass_order == "horizontal_first":
        image = resized(image, width, len(image), resize)
    if resize == "linear" and not IS_X86:
        return linear_by_equations(image, width, height)
    if resize in OPENCV:
        return cv2.resize(image, (width, height), interpolation=OPENCV[resize]).reshape(height, width, -1)
    planes = [Image.fromarray(plane).resize((width, height), PILLOW[resize]) for plane in image.transpose(2, 0, 1)]
    return np.stack(planes, -1)


def on_canvas(image, p, *, is_region=False):
    """The 8-bit canvas, and the last six fields of the placement."""
    h, w, channels = image.shape
    if not image.size:
        return np.full((p.height, p.width, channels), p.pad, np.uint8), [w, h, 0, 0, 0, 0]
    scaled = scaled_size(w, h, p)
    size = [p.width, p.height]
    if not is_region and (p.multiple or not p.width):
        least = [math.ceil(side / (p.multiple or 1)) * (p.multiple or 1) for side in scaled]
        size = least if p.fit == "pad" or not p.width else np.minimum(least, size)
    halved = math.floor if p.align == "center_floor" else round
    left, top = (
        0 if p.align == "top_left" else (room - side) // 2 if side <= room else -halved((side - room) / 2)
        for side, room in zip(scaled, size, strict=True)
    )
    picture = resized(image, *scaled, p.resize, p.pass_order)
    return window(picture, (-left, -top, size[0] - left, size[1] - top), p.pad), [w, h, left, top, *scaled]


def window(image, box, pad):
    """The box of an image that is surrounded by `pad`."""
    x1, y1, x2, y2 = map(int, box)
    rows, columns = np.arange(y1, y2), np.arange(x1, x2)
    found = image[rows.clip(0, image.shape[0] - 1)][:, columns.clip(0, image.shape[1] - 1)]
    found[(rows < 0) | (rows >= image.shape[0])] = pad
    found[:, (columns < 0) | (columns >= image.shape[1])] = pad
    return np.ascontiguousarray(found)


def normalised(canvases, p, placements):
    a, b = np.float32(np.divide(p.scale, p.std)), np.float32(np.divide(np.negative(p.mean), p.std))
    values = canvases.astype(np.float32) * a + b
    mean, std = np.float32(p.mean), np.float32(p.std)
    if p.normalization == "stepwise":
        values = (np.float32(canvases * np.float64(p.scale)) - mean) / std
    if p.normalization == "folded":
        inverse = np.float32(np.divide(1, p.scale))
        values = (np.float32(canvases) - mean * inverse) / (std * inverse)
    if p.pad_value is not None:
        for image, (*_, left, top, width, height) in zip(values, placements, strict=True):
            y, x = np.indices(image.shape[:2])
            image[(x < left) | (x >= left + width) | (y < top) | (y >= top + height)] = p.pad_value
    if "int" in p.dtype:
        scale, zero_point = p.quant or (1, 0)
        values = np.clip(np.rint(values / np.float32(scale)) + zero_point, np.iinfo(p.dtype).min, np.iinfo(p.dtype).max)
    values = values.astype(p.dtype)
    return np.ascontiguousarray(values.transpose(0, 3, 1, 2) if p.layout == "nchw" else values)


def preproc(arrays, p, regions=None):
    """The tensor and the placement, for one frame or its planes."""
    image = colours(arrays, p)
    if regions is None:
        canvas, placement = on_canvas(image, p)
        return normalised(canvas[None], p, [placement]), np.int32([[0, 0, *placement]])
    drawn = [on_canvas(window(image, box, p.pad), p, is_region=True) for box in regions]
    canvases = np.uint8([canvas for canvas, _ in drawn]).reshape(-1, p.height, p.width, image.shape[2])
    rows = [[*box[:2], *placement] for box, (_, placement) in zip(regions, drawn, strict=True)]
    return normalised(canvases, p, rows), np.int32(rows).reshape(-1, 8)
