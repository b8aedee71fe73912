"""The names of a model's classes. docs/labels.md lists the forms, and what is refused as ambiguous."""

from __future__ import annotations

import ast
import csv
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.contract.extras import require
from lanewise.models.label_lines import by_id, from_lines

Labels = dict[int, str]

MAX_FILE_BYTES = 16 << 20
COCO = (  # noqa: SIM905
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie,suitcase,frisbee,"
    "skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,"
    "cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
).split(",")
COCO_CATEGORY_IDS = tuple(k for k in range(1, 91) if k not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
"""The id that COCO's annotations give to each name in `COCO`."""

_KEYS = ("id2label", "names", "labels", "classes", "categories", "class_names", "label_list", "label2id")
_YAML = re.compile(rf"\A(#.*+|\s)*+(- |---)|^({'|'.join(_KEYS)}):(\s*[-\[{{]|\s+\d+:)", re.MULTILINE)
_BACKGROUND = ("background", "bg", "???", "n/a", "dummy", "unlabeled", "unlabelled")
_PROTO_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|[{}]|[^\s{}:,;"']+""")


def read_labels(path: Path, classes: int | None) -> Labels:
    """The names in a file, for a model with so many `classes`, or None if it does not say."""
    with path.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    with _refusing(f"{path}: "):
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it has more than {MAX_FILE_BYTES >> 20} MiB; save the names in a file of their own")
        text = content.decode(json.detect_encoding(content))
        return _from_text(text, classes, path.suffix.lower())


def labels_in_text(text: str, classes: int | None) -> Labels:
    """The names in a label file or a metadata entry that is packed inside a model."""
    with _refusing():
        return _from_text(text.removeprefix("\ufeff"), classes, "")


def labels_from(data: Any, classes: int | None) -> Labels:
    """The names in a list, in a mapping from class ids, or in a config that holds either."""
    with _refusing():
        return _from_data(data, classes)


def name_key(name: str) -> str:
    """Equal for names that differ only in case, in spacing or in how their accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@contextmanager
def _refusing(source: str = "") -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, RecursionError, csv.Error) as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):
            cause = f"byte {error.start} is not {error.encoding.upper()}; save it as UTF-8"
        raise InvalidRequest(f"{source}not a usable list of labels: {cause}", field="labels") from None


def _from_text(text: str, classes: int | None, suffix: str) -> Labels:
    if re.search(r"[\0-\x08]", text):
        raise ValueError("it is not text; save it as UTF-8")
    if suffix in (".yaml", ".yml"):
        return _from_data(_yaml(text), classes)
    if suffix == ".json" or text.lstrip().startswith(("[", "{")):
        return _from_data(_json_or_python(text), classes)
    if re.search(r"^item[ :]*\s?\s?\{", text, re.MULTILINE):
        return _from_data(_label_map_items(text), classes)
    if _YAML.search(text):
        return _from_data(_yaml(text), classes)
    return _for_classes(from_lines(text, classes), classes)


def _json_or_python(text: str) -> Any:
    """Ultralytics' metadata and the usual list of ImageNet's classes are Python dicts."""
    try:
        return json.loads(text)
    except ValueError as error:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return ast.literal_eval(text.strip())
        raise ValueError(f"it is not valid JSON: {error}") from None


def _yaml(text: str) -> Any:
    yaml = require("yaml")
    try:
        # This loader leaves every value as text, so a class may be called "no".
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from None


def _label_map_items(text: str) -> list[dict[str, str]]:
    """The fields of each `item { ... }` in a TensorFlow or Caffe label map. Deeper blocks describe keypoints."""
    items: list[dict[str, str]] = []
    depth = 0
    field = ""
    for token in _PROTO_TOKEN.findall(text):
        if token.startswith("#"):
            continue
        if token == "{" and depth == 0:
            items.append({})
        depth += (token == "{") - (token == "}")
        if depth == 1 and field in ("id", "label"):
            items[-1]["id"] = token
        elif depth == 1 and field in ("name", "display_name") and token[0] in "\"'":
            # Escapes stand for the bytes of UTF-8.
            items[-1][field] = token[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
        field = token
    if depth:
        raise ValueError("its braces do not match; the file may have been cut short")
    return items


def _from_data(data: Any, classes: int | None) -> Labels:
    key = next((key for key in _KEYS if key in data), None) if isinstance(data, Mapping) else None
    if key is not None and not _is_id(data[key]):
        data = data[key]
    if isinstance(data, np.ndarray):
        data = data.tolist()
    pairs: list[tuple[Any, Any]] = []
    are_records = False
    if isinstance(data, Mapping):
        is_by_name = all(map(_is_id, data.values())) and not all(map(_is_id, data))
        pairs = [(number, name) for name, number in data.items()] if is_by_name else list(data.items())
    elif isinstance(data, Sequence) and not isinstance(data, str):
        are_records = all(isinstance(each, Mapping) for each in data)
        pairs = [(each.get("id"), each) for each in data] if are_records else list(enumerate(data))
    pairs = [(number, _name_in(entry)) for number, entry in pairs]
    if not pairs or not all(_is_id(number) and isinstance(name, str) for number, name in pairs):
        raise ValueError("it must hold a list of names, or a mapping from class ids to names")
    labels = by_id(pairs)
    if are_records and len(labels) == classes and list(labels) == sorted(labels):
        # A data set's ids may have gaps, as COCO's do. A model with just as many classes has closed them.
        return dict(enumerate(labels.values()))
    if key == "id2label" and classes is None:
        # These are the model's own ids by definition.
        return labels
    return _for_classes(labels, classes)


def _is_id(value: Any) -> bool:
    return isinstance(value, Integral | str) and str(value).isdecimal()


def _name_in(entry: Any) -> Any:
    match entry:
        case {"display_name": name} | {"name": name}:
            return name
        case [str(synset), name] if re.fullmatch(r"n\d{8}", synset):
            return name
    return entry


def _for_classes(labels: Labels, classes: int | None) -> Labels:
    if not any(labels.values()):
        raise ValueError("it has no names")
    ids = sorted(labels)
    has_background = labels.get(0, "").strip("_<> ").lower() in _BACKGROUND
    if classes is None:
        if 1 in labels and (has_background or 0 not in labels):
            raise ValueError(_unknown_start(labels))
        return labels
    if ids == list(range(0 if has_background else 1, classes + 1)):
        return {number - 1: name for number, name in labels.items() if number}
    is_plain_list = ids == list(range(len(ids)))
    if ids[-1] >= classes or (is_plain_list and len(ids) != classes):
        first, last = (f"{number}: {brief(labels[number])}" for number in (ids[0], ids[-1]))
        raise ValueError(
            f"it has {len(ids)} names, from {first} to {last}, but the model has {classes} classes; "
            f"give one name for each class from 0 to {classes - 1}"
        )
    return labels


def _unknown_start(labels: Labels) -> str:
    cause = f"it starts with {brief(labels[0])}" if 0 in labels else "its ids start at 1"
    return (
        f"{cause} and the model does not state how many classes it has, so {brief(labels[1])} could be class 0 or 1; "
        f"list the names from the model's class 0 on, starting with {brief(labels[1])} or else with 'unused'"
    )
