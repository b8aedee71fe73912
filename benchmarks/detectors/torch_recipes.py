"""The decoders that a careful user writes with PyTorch and torchvision: threshold first, decode survivors only.

Each takes a profile's batched outputs for a canvas of 640, and gives the call to time. That returns, for each image,
corners, scores and whatever else the model has.
"""

import numpy as np

from benchmarks.detectors.recipes import IOU, LOGIT, SCORE, cells
from benchmarks.harness import optional

torch, torchvision = optional("torch"), optional("torchvision")

SIDE, MOST = 640, 300


def _corners(centre, size):
    return torch.cat([centre - size / 2, centre + size / 2], 1)


def _suppressed(xyxy, scores, classes, *extras):
    kept = torchvision.ops.batched_nms(xyxy.float(), scores.float(), classes, IOU)[:MOST]
    return xyxy[kept], scores[kept], *(extra[kept] for extra in extras)


def _passing(scores, threshold):
    """The rows, scores and classes of an image's best scores above the threshold."""
    score, label = scores
    rows = (score > threshold).nonzero()[:, 0]
    return rows, score[rows], label[rows]


def _cells(like):
    return torch.from_numpy(np.vstack(cells(SIDE))).to(like.device)


def yolov8(head, prototypes=None):
    stop = head.shape[1] - (0 if prototypes is None else prototypes.shape[1])
    pixels = torch.arange(SIDE, device=head.device) + 0.5

    def decode(image, best):
        rows, score, label = _passing(best, SCORE)
        box = head[image, :4, rows].T
        if prototypes is None:
            return _suppressed(_corners(box[:, :2], box[:, 2:]), score, label)
        xyxy, score, rows = _suppressed(_corners(box[:, :2], box[:, 2:]), score, label, rows)
        logits = torch.tensordot(head[image, stop:, rows].T, prototypes[image], 1)
        masks = torch.nn.functional.interpolate(logits[None], (SIDE, SIDE), mode="bilinear")[0] > 0
        inside = (pixels >= xyxy[:, :2, None]) & (pixels < xyxy[:, 2:, None])
        return xyxy, score, masks & inside[:, 0, None] & inside[:, 1, :, None]

    return lambda: [decode(*each) for each in enumerate(zip(*head[:, 4:stop].max(1), strict=True))]


def yolox(head):
    grid = _cells(head)

    def decode(numbers, best):
        rows, score, label = _passing(best, SCORE)
        box, cell = numbers[rows, :4], grid[rows]
        xyxy = _corners((box[:, :2] + cell[:, :2]) * cell[:, 2:], box[:, 2:].exp() * cell[:, 2:])
        return _suppressed(xyxy, score, label)

    def call():
        score, label = head[..., 5:].max(2)
        return [decode(*each) for each in zip(head, zip(score * head[..., 4], label, strict=True), strict=True)]

    return call


def yolo_dfl(*maps):
    grid, bins = _cells(maps[0]), torch.arange(16.0, device=maps[0].device)

    def decode(boxes, best):
        rows, logit, label = _passing(best, float(LOGIT))
        distances, cell = boxes[:, rows].T.reshape(-1, 4, 16).softmax(2) @ bins, grid[rows]
        centre = cell[:, :2] + 0.5
        xyxy = torch.cat([centre - distances[:, :2], centre + distances[:, 2:]], 1) * cell[:, 2:]
        return _suppressed(xyxy, logit.sigmoid(), label)

    def call():
        boxes, logits = (torch.cat([level.flatten(2) for level in maps[k::2]], 2) for k in range(2))
        return [decode(*each) for each in zip(boxes, zip(*logits.max(1), strict=True), strict=True)]

    return call


def rtdetr(logits, boxes):
    def decode(boxes, best):
        _, logit, pair = _passing(best, float(LOGIT))
        box = boxes[pair // logits.shape[2]] * SIDE
        return _corners(box[:, :2], box[:, 2:]), logit.sigmoid()

    return lambda: [decode(*each) for each in zip(boxes, zip(*logits.flatten(1).topk(MOST), strict=True), strict=True)]
