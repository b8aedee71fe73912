"""`lanewise preprocess`."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lanewise.cli.batch import Batch, Input
from lanewise.cli.destinations import PREVIEW, TENSOR, Destinations, mark_for_tensor
from lanewise.cli.output import print_json, printing
from lanewise.contract.errors import InvalidRequest
from lanewise.media import images
from lanewise.ops import preproc
from lanewise.system.files import replacing
from lanewise.system.process import deferring_interrupts
from lanewise.vision.preprocess import Preprocess


def save_tensors(pre: Preprocess, paths: Sequence[Path], folder: Path, as_json: bool) -> int:
    """Writes each image's tensor and its preview, and returns the exit code."""
    window = {key: pre.settings[key] for key in ("window", "percentiles")}
    pre = pre.replace(source="rgb", window=None, percentiles=None)
    params = preproc.Params.from_fields(pre.settings)
    if params.dtype == "bfloat16":
        raise InvalidRequest("a .npy file cannot record bfloat16; add --set dtype=float32", field="dtype")
    unpatched = None if params.patch is None else pre.replace(patch=None, patch_group=1, patch_copies=1)
    batch = Batch(paths, folder, takes_video=False)
    destinations = Destinations(folder, batch.named)

    def save(source: Input) -> None:
        picture = images.read_image(source.path, **window)
        tensor, geometry = pre(picture)
        canvas = tensor if unpatched is None else unpatched(picture)[0]
        saved, shown = save_array(destinations, source.name, tensor, _preview(canvas, params))
        if as_json:
            files = {"source": str(source.path), "tensor": str(saved), "preview": str(shown)}
            print_json(**files, shape=tensor.shape, dtype=params.dtype, geometry=msgspec.structs.asdict(geometry))
        else:
            with printing():
                print(f"{source.path}: {params.dtype} {list(tensor.shape)} in {saved}, shown in {shown}")

    batch.run(save)
    return int(batch.failures > 0)


def save_array(destinations: Destinations, name: Path, array: NDArray[Any], preview: NDArray[np.uint8]) -> list[Path]:
    """Writes a .npy file and its preview, and returns their paths."""
    saved, shown = destinations.choose(name, TENSOR, PREVIEW)
    # NumPy does not notice that a write to a real file fell short.
    content = io.BytesIO()
    np.save(content, array)
    # The preview is what shows the array to be ours, so the two are replaced together.
    with deferring_interrupts(), replacing(saved) as draft:
        draft.write_bytes(content.getbuffer())
        images.write_image(shown, preview, comment=mark_for_tensor(content))
    return [saved, shown]


def _preview(tensor: NDArray[Any], params: preproc.Params) -> NDArray[np.uint8]:
    """The tensor's own values, taken back to pixels."""
    values = (tensor[0] if params.layout == "nhwc" else tensor[0].transpose(1, 2, 0)).astype(np.float32)
    scale, zero_point = params.quant or (1, 0)
    levels = ((values - zero_point) * scale - params.biases) / [gain or 1 for gain in params.gains]
    pixels = np.rint(levels).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(
        pixels[..., 0] if params.color == "gray" else pixels[..., :: -1 if params.color == "bgr" else 1]
    )
