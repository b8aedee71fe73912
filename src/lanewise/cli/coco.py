"""`detect --coco`: a file of results for pycocotools."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lanewise.cli.output import complain
from lanewise.contract.errors import InvalidRequest, brief
from lanewise.models.labels import COCO, COCO_CATEGORY_IDS, name_key
from lanewise.system.files import replacing
from lanewise.vision.detections import Detections
from lanewise.vision.frames import Frame


class _Image(msgspec.Struct):
    id: int | str
    file_name: str


class _Category(msgspec.Struct):
    id: int
    name: str


class _Annotations(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]


class _Result(msgspec.Struct):
    image_id: int | str
    category_id: int
    score: float


class CocoResults:
    """With `annotations`, images and classes get that file's ids. Otherwise they get those of COCO's own files."""

    def __init__(self, path: Path, labels: Mapping[int, str], annotations: Path | None) -> None:
        _require_replaceable(path)
        self._path, self._rows = path, list[dict[str, Any]]()
        self._sources: dict[int | str, Path] = {}
        self._images: dict[str, list[_Image]] | None = None
        self._categories: Any = COCO_CATEGORY_IDS if list(labels.values()) == COCO else None
        if annotations is not None:
            self._read_ids(annotations, labels)

    def _read_ids(self, path: Path, labels: Mapping[int, str]) -> None:
        try:
            known = msgspec.convert(json.loads(path.read_bytes()), _Annotations)
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"{path}: not COCO annotations: {error}") from None
        if not labels:
            raise InvalidRequest(f"{path}: its categories are matched by name, but the model has none; give --labels")
        ids = {name_key(category.name): category.id for category in known.categories}
        # A class that the annotations lack cannot be judged, so its detections are left out.
        self._categories = {number: ids[key] for number, name in labels.items() if (key := name_key(name)) in ids}
        if not self._categories:
            raise InvalidRequest(f"{path}: has none of the model's classes, such as {next(iter(labels.values()))!r}")
        if lacking := [name for number, name in labels.items() if number not in self._categories]:
            complain(f"{path}: lacks {len(lacking)} of the model's classes, so --coco leaves out {brief(lacking)}")
        self._images = {}
        for image in known.images:
            self._images.setdefault(Path(image.file_name).name, []).append(image)

    def add(self, path: Path, frame: Frame, found: Detections) -> None:
        image_id = self._image_id(path, frame)
        if (earlier := self._sources.setdefault(image_id, path)) != path:
            raise InvalidRequest(f"{path}: would have the image id {image_id!r} of {earlier}; give --annotations")
        if isinstance(self._categories, dict):
            found = found[[row for row, each in enumerate(found.class_id.tolist()) if each in self._categories]]
        self._rows += found.to_coco(image_id, self._categories)

    def _image_id(self, path: Path, frame: Frame) -> int | str:
        if self._images is None:
            stem = path.stem if frame.number is None else f"{path.stem}/{frame.number}"
            return int(stem) if stem.isascii() and stem.isdecimal() else stem
        images = self._images.get(path.name, []) if frame.number is None else []
        if len(images) > 1:
            images = [image for image in images if path.absolute().as_posix().endswith(f"/{image.file_name}")]
        if len(images) != 1:
            raise InvalidRequest(
                f"{path}: the annotations have {'several images' if images else 'no image'} of that name"
            )
        return images[0].id

    def write(self) -> None:
        """Of a run that read nothing, the earlier results stay."""
        if self._sources:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as draft:
                draft.write_text(json.dumps(self._rows, allow_nan=False), encoding="utf-8")


def _require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise InvalidRequest(f"{path}: is a folder, but --coco needs a file's name")
    if path.is_file() and path.stat().st_size:
        try:
            msgspec.json.decode(path.read_bytes(), type=list[_Result])
        except (msgspec.MsgspecError, RecursionError):
            raise InvalidRequest(f"{path}: exists, and is not a file of results; give --coco another name") from None
