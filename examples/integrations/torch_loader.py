"""Fill bfloat16 PyTorch batches in `DataLoader` workers, and decode a model's tensors, all in place.

    python examples/integrations/torch_loader.py

Needs PyTorch. The frames and the model are stand-ins, so it needs no files.
"""

import torch
from torch.utils.data import DataLoader

import lanewise as lw


class Collate:
    """Makes one batch of frames `[3, height, width]` of any sizes. It pickles, so workers may be spawned."""

    def __init__(self, pre):
        self.pre = pre

    def __call__(self, frames):
        settings = self.pre.settings
        shape = len(frames), 3, settings["height"], settings["width"]
        batch = torch.empty(shape, dtype=getattr(torch, settings["dtype"]))
        # `permute` only changes the strides, and the kernel follows them.
        return self.pre.batch([frame.permute(1, 2, 0) for frame in frames], out=batch)


def detect(model, preset, frames, **loader_options):
    """Each frame's boxes, scores and classes, as tensors that share the decoder's arrays."""
    for batch, geometries in DataLoader(frames, collate_fn=Collate(preset.pre), **loader_options):
        with torch.inference_mode():
            head = model(batch)
        for found in preset.post.batch([head], geometries):
            yield tuple(map(torch.from_numpy, (found.xyxy, found.score, found.class_id)))


def stand_in_model(batch):
    """Answers like YOLOv8: one box in the middle, whose score is the red of the middle pixel."""
    head = torch.zeros(len(batch), 84, 8400, dtype=batch.dtype)
    head[:, :4, 0] = torch.tensor([320, 320, 160, 80])
    head[:, 4, 0] = batch[:, 0, 320, 320]
    return head


def main():
    frames = [torch.full((3, 360 * k, 640 * k), 70 * k, dtype=torch.uint8) for k in (1, 2, 3)]
    preset = lw.preset("yolov8", source="rgb", dtype="bfloat16")
    for xyxy, score, class_id in detect(stand_in_model, preset, frames, batch_size=2, num_workers=2):
        print(xyxy.tolist(), score.tolist(), class_id.tolist())


if __name__ == "__main__":
    main()
