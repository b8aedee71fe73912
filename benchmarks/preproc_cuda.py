"""Preproc on a GPU, beside a device copy and PyTorch. These cases need neither OpenCV nor Pillow."""

import numpy as np

import lanewise as lw
from benchmarks.harness import case, gpu, optional

torch = optional("torch")
functional = optional("torch.nn.functional")

SIDE = 640
RESIZES = {"linear": {"mode": "bilinear"}, "pil_bilinear": {"mode": "bilinear", "antialias": True}}


def noise(*shape):
    """No branch of either kernel depends on a level, so noise costs what a photo does."""
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def rgb_planes(frames, source):
    """Floats from 0 to 255, `[n, 3, height, width]`, with blue first for "bgr"."""
    if source != "nv12":
        return frames.permute(0, 3, 1, 2).float()
    count, height, width = len(frames), frames.shape[1] * 2 // 3, frames.shape[2]
    chroma = frames[:, height:].reshape(count, height // 2, width // 2, 2).permute(0, 3, 1, 2).float()
    u, v = functional.interpolate(chroma - 128, scale_factor=2).unbind(1)
    y = (frames[:, :height].float() - 16).clamp_(min=0).mul_(1.164)
    colours = y.add(v, alpha=1.596), y.add(v, alpha=-0.813).add_(u, alpha=-0.391), y.add(u, alpha=2.018)
    return torch.stack(colours, 1).clamp_(0, 255)


def torch_letterbox(frames, source, resize, dtype):
    planes = rgb_planes(frames, source)
    ratio = SIDE / max(planes.shape[2:])
    h, w = (round(side * ratio) for side in planes.shape[2:])
    small = functional.interpolate(planes, (h, w), **RESIZES[resize])
    left, top = (SIDE - w) // 2, (SIDE - h) // 2
    margins = left, SIDE - w - left, top, SIDE - h - top
    canvas = functional.pad(small.flip(1) if source == "bgr" else small, margins, value=114)
    return canvas.div_(255).to(getattr(torch, dtype), memory_format=torch.contiguous_format)


@case("cuda/preproc/pil_bilinear", resize="pil_bilinear")
@case("cuda/preproc/nv12-float16", source="nv12", dtype="float16")
@case("cuda/preproc/batch-32", count=32)
@case("cuda/preproc/photo", 1000, 750)
@case("cuda/preproc/1080p")
def letterbox(width=1920, height=1080, count=1, source="bgr", resize="linear", dtype="float32"):
    gpu.runtime()
    frames = noise(count, height * 3 // 2, width) if source == "nv12" else noise(count, height, width, 3)
    fields = {"source": source, "resize": resize, "dtype": dtype, "fit": "letterbox", "pad": 114, "scale": 1 / 255}
    request = lw.make_request("preproc", [lw.TensorSpec.of(frames)], params={"width": SIDE, "height": SIDE, **fields})
    return gpu.race(request, [frames], lambda frames: lambda: torch_letterbox(frames, source, resize, dtype))


def torch_crops(frame, boxes, width, height):
    """All the boxes in one `grid_sample`, so that none has to reach the host."""
    corners, sides = boxes[:, None, :2], boxes[:, None, 2:] - boxes[:, None, :2]
    steps = [(torch.arange(count, device=frame.device) + 0.5) / count for count in (width, height)]
    x, y = ((corners[..., k] + sides[..., k] * steps[k]) * (2 / frame.shape[1 - k]) - 1 for k in range(2))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
    planes = rgb_planes(frame[None], "rgb").expand(len(boxes), -1, -1, -1)
    return functional.grid_sample(planes, grid, align_corners=False).div_(255)


@case("cuda/preproc/32-crops", 32)
def crops(count, width=128, height=256):
    gpu.runtime()
    random = np.random.default_rng(0)
    corner = random.integers(0, (1500, 600), (count, 2))
    inputs = [noise(1080, 1920, 3), np.int32(np.hstack([corner, corner + random.integers(40, 400, (count, 2))]))]
    params = {"source": "rgb", "width": width, "height": height, "scale": 1 / 255}
    request = lw.make_request("preproc", [lw.TensorSpec.of(each) for each in inputs], params=params)
    return gpu.race(request, inputs, lambda frame, boxes: lambda: torch_crops(frame, boxes, width, height))
