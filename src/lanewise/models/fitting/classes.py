"""The names that a model gives its classes, and choosing classes by name."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.models.catalog import FACE_PRESETS
from lanewise.models.fitting.readings import Reading
from lanewise.models.labels import Labels, labels_from, name_key
from lanewise.models.network import Network, refuse


def own_labels(name: str, network: Network, reading: Reading) -> Labels:
    """The names that the model states. Ones that do not fit its outputs are left out, with a warning."""
    stated = network.stated
    if stated.names and reading.keywords["profile"] != "depth":
        try:
            return labels_for(partial(labels_from, stated.names), reading, stated.classes)
        except InvalidRequest as error:
            warnings.warn(f"the names in {stated.names_source} are not used: {error.message}", stacklevel=2)
    return {0: "face"} if name in FACE_PRESETS and reading.classes == 1 else {}


def labels_for(read: Callable[[int | None], Labels], reading: Reading, stated_classes: int | None) -> Labels:
    """The names that `read` gives for a count of classes. A binary map's may leave out its background."""
    if reading.is_binary:
        with suppress(InvalidRequest):
            if len(names := read(1)) == 1:
                return {0: "background", 1: next(iter(names.values()))}
    return read(reading.classes or stated_classes)


def class_ids(wanted: Any, labels: Labels, classes: int | None) -> Any:
    """`keep_classes` with each name replaced by the ids that have it."""
    if wanted is None or not np.iterable(wanted := [wanted] if isinstance(wanted, str) else wanted):
        return wanted
    ids = []
    for each in wanted:
        if not isinstance(each, str):
            ids.append(each)
        elif named := [number for number, name in labels.items() if name_key(name) == name_key(each)]:
            ids += named
        else:
            refuse(f"keep_classes has {each!r}, {_instead_of(each, labels)}", "keep_classes")
    if classes is not None and any(isinstance(each, int | np.integer) and each >= classes for each in ids):
        refuse(f"keep_classes must be below the model's class count, {classes}, got {ids}", "keep_classes")
    return ids


def _instead_of(name: str, labels: Labels) -> str:
    if not labels:
        return "but the classes have no names; give labels, or the class's number"
    if near := difflib.get_close_matches(name, labels.values(), 1):
        return f"which is no class of the model; did you mean {near[0]!r}?"
    return f"which is none of the model's classes {brief(list(labels.values()))}"
