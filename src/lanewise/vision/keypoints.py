"""`KeypointDecoder`: a keypoint model's heads to points and descriptors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import Error, InvalidRequest
from lanewise.contract.geometry import PLACEMENT_FIELDS, Geometry
from lanewise.contract.spec import TensorSpec
from lanewise.ops import superpoint
from lanewise.ops.superpoint.plan import require_canvas
from lanewise.vision.everyday import Everyday, Run

_OPERATION = superpoint.Params.operation
_IDENTITY = Geometry.identity(width=1, height=1)


@dataclass(frozen=True, slots=True, eq=False)
class Keypoints:
    """The points of one image, best first."""

    xy: NDArray[np.float32]
    """`[n, 2]`, in frame pixels."""
    score: NDArray[np.float32]
    descriptors: NDArray[np.float32]
    """`[n, D]`, each of length 1."""
    truncated: bool
    """Whether there were more than `max_points`."""
    dropped: int
    """Cells and points that were left out because they were not finite."""

    def __len__(self) -> int:
        return len(self.score)


class _Prepared(NamedTuple):
    run: Run
    outputs: Sequence[TensorSpec]
    rows: int
    columns: int


class KeypointDecoder(Everyday[_Prepared]):
    """Decodes `superpoint`, `superpoint_greedy` or `xfeat` heads. None stands for the profile's default."""

    def __init__(
        self,
        profile: str,
        *,
        score: float | None = None,
        max_points: int | None = None,
        radius: int | None = None,
        border: int | None = None,
        head_layout: str = "nchw",
        head_quant: Sequence[tuple[float, int] | None] | None = None,
        target: str = "cpu",
        runtime: Any = None,
    ) -> None:
        super().__init__(_OPERATION, target, runtime)
        selection = {"score": score, "max_points": max_points, "radius": radius, "border": border}
        heads = {"profile": profile, "head_layout": head_layout, "head_quant": head_quant}
        self._params = superpoint.Params.from_fields(selection | heads)

    @property
    def settings(self) -> dict[str, Any]:
        params = self._params
        heads = {"head_layout": params.head_layout, "head_quant": params.head_quant}
        return {"profile": params.profile, **params.selection._asdict(), **heads}

    def __call__(self, outputs: Sequence[Any] | Mapping[str, Any], geometry: Geometry | None = None) -> Keypoints:
        """The points of one image. Without a geometry they stay in the model's pixels."""
        return self.batch(outputs, [geometry])[0]

    def batch(
        self, outputs: Sequence[Any] | Mapping[str, Any], geometries: Sequence[Geometry | None]
    ) -> list[Keypoints]:
        """The points of each image in a batch."""
        heads = self._heads(outputs)
        key = tuple([(head.shape, head.strides, head.dtype) for head in heads])
        prepared = self._prepared.get(key) or self._remember(key, self._prepare(heads))
        if not np.iterable(geometries) or len(geometries := list(geometries)) != len(heads[0]):
            message = f"the heads hold {len(heads[0])} images; call `batch` with a list of as many geometries"
            raise InvalidRequest(message, operation=_OPERATION, field="geometry")
        placement = np.empty((len(geometries), len(PLACEMENT_FIELDS)), np.int32)
        for image, geometry in enumerate(geometries):
            placement[image] = _checked(geometry, prepared).placement
        xy, score, descriptors, summary = results = [np.empty(spec.shape, spec.dtype) for spec in prepared.outputs]
        prepared.run([*heads, placement], results)
        return [
            Keypoints(xy[image, :count], score[image, :count], descriptors[image, :count], bool(truncated), dropped)
            for image, (count, truncated, dropped) in enumerate(summary.tolist())
        ]

    def _heads(self, outputs: Any) -> list[NDArray[Any]]:
        names = self._params.heads
        if isinstance(outputs, Mapping) and all(name in outputs for name in names):
            outputs = [outputs[name] for name in names]
        if not isinstance(outputs, list | tuple) or len(outputs) != len(names):
            got = f"{len(outputs)} tensors" if isinstance(outputs, list | tuple) else type(outputs).__name__
            got = f"the names {list(outputs)}" if isinstance(outputs, Mapping) else got
            message = f"outputs must be the list [{', '.join(names)}] or a mapping with those names, got {got}"
            raise InvalidRequest(message, operation=_OPERATION, field="outputs")
        return [self._place.view(head, name, _OPERATION) for head, name in zip(outputs, names, strict=True)]

    def _prepare(self, heads: Sequence[NDArray[Any]]) -> _Prepared:
        try:
            inputs = [TensorSpec.of(head) for head in heads]
        except Error as error:
            error.operation = _OPERATION
            raise
        outputs = superpoint.output_specs(inputs, self._params)
        shape, layout = heads[0].shape, self._params.head_layout
        inputs.append(TensorSpec((shape[0], len(PLACEMENT_FIELDS)), "int32"))
        run = self._runner(superpoint.check_inference(superpoint.Request(inputs, outputs, self._params)))
        return _Prepared(run, outputs, shape[layout.index("h")], shape[layout.index("w")])


def _checked(geometry: Any, prepared: _Prepared) -> Geometry:
    if geometry is None:
        return _IDENTITY
    if not isinstance(geometry, Geometry):
        message = f"geometry must be a lanewise.Geometry, got {type(geometry).__name__}"
        raise InvalidRequest(message, operation=_OPERATION, field="geometry")
    require_canvas(geometry, prepared.rows, prepared.columns)
    return geometry
