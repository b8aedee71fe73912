"""Greedy suppression in NumPy, all pairs. Rotated overlaps come from clipping polygons in float64."""

import numpy as np


def upright_iou(box, others):
    with np.errstate(all="ignore"):
        overlap = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(1)
        own, theirs = np.maximum(box[2:] - box[:2], 0).prod(), np.maximum(others[:, 2:] - others[:, :2], 0).prod(1)
        return overlap / (own + theirs - overlap)


def polygon(box):
    x, y, width, height, angle = map(float, box)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    return list(complex(x, y) + (corners.real * width + 1j * corners.imag * height) / 2 * np.exp(1j * angle))


def _edges(points):
    return zip(points, points[1:] + points[:1], strict=True)


def _shared_area(first, second):
    points = polygon(second)
    for a, b in _edges(polygon(first)):
        inside = []
        for p, q in _edges(points):
            side_p, side_q = (((point - a) * (b - a).conjugate()).imag for point in (p, q))
            if side_p >= 0:
                inside.append(p)
            if side_p * side_q < 0:
                inside.append(p + (q - p) * side_p / (side_p - side_q))
        points = inside
    return sum((p.conjugate() * q).imag for p, q in _edges(points)) / 2


def rotated_iou(box, others):
    reach = (np.hypot(*box[2:4]) + np.hypot(others[:, 2], others[:, 3])) / 2
    overlap = np.zeros(len(others))
    for k in np.flatnonzero(np.hypot(*(others[:, :2] - box[:2]).T) <= reach):
        overlap[k] = _shared_area(box, others[k])
    return overlap / (box[2] * box[3] + others[:, 2] * others[:, 3] - overlap)


def nms(boxes, scores, iou, class_id=None):
    class_id = np.zeros(len(boxes), int) if class_id is None else class_id
    measure = rotated_iou if boxes.shape[1] == 5 else upright_iou
    left = np.argsort(-scores, kind="stable")
    left = left[(np.isfinite(scores) & np.isfinite(boxes).all(1))[left]]
    kept = []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[~((measure(boxes[best], boxes[left]) > np.float32(iou)) & (class_id[left] == class_id[best]))]
    return np.array(kept, np.int64)
