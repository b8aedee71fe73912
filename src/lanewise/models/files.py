"""Finds a model on disk or on the Hugging Face hub, with the configuration files that lie beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, NoReturn

from lanewise.contract.errors import InvalidRequest
from lanewise.contract.extras import require
from lanewise.contract.hub import PREFIX, parse_name

CONFIG, PROCESSOR_CONFIG = "config.json", "preprocessor_config.json"

_SUFFIXES = (".onnx", ".tflite")
_USUAL_FILES = ("onnx/model.onnx", "model.onnx")
# What people most often have in place of a model, by its first bytes.
_NOT_MODELS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`",
    b"PK\x03\x04": "is a zip archive, as PyTorch's and Keras's own files are; export the model to ONNX or TFLite",
}
# The key of a tensor's external data as protobuf writes it. A model without it need not be parsed.
_LOCATION_KEY = b"\x0a\x08location"


class ModelFile(NamedTuple):
    """All that opens a model again, in a forked process or on another machine."""

    name: str
    content: bytes
    path: Path | None = None
    """Only for an ONNX model whose weights lie in other files, which ONNX Runtime finds from there."""
    configs: Mapping[str, bytes] = {}
    """Hugging Face's files, by name."""


def locate(name: str | os.PathLike[str]) -> ModelFile:
    """`name` is a file, a folder with one model, or `OWNER/REPOSITORY[/FILE]` on the hub."""
    if os.path.isdir(name):
        return _whole_model(_only_model_in(Path(name)))
    if os.path.exists(name):
        return _whole_model(Path(name))
    on_hub = parse_name(name)
    if on_hub is None:
        _refuse(f"{name}: no such file; give an .onnx or .tflite file, or OWNER/REPOSITORY on the Hugging Face hub")
    if on_hub.looks_local():
        _refuse(f"{name}: no such file; give the path again, or for the Hugging Face hub write {PREFIX}{name}")
    hub = require("huggingface_hub")
    try:
        path = _download(hub, on_hub.repository, on_hub.file)
    except InvalidRequest:
        raise
    except Exception as error:  # The hub's transports have no common base class.
        reason = str(error).strip().partition("\n")[0]
        _refuse(f"{name}: no such file, and the Hugging Face hub did not give it: {reason}")
    return _whole_model(path)._replace(name=str(name))


def read_model(path: Path) -> ModelFile:
    folder = path.absolute().parent
    # Hugging Face's repositories keep their exports in a folder below the configuration.
    homes = [folder, folder.parent] if folder.name == "onnx" else [folder]
    configs = {
        name: (home / name).read_bytes()
        for home in reversed(homes)
        for name in (CONFIG, PROCESSOR_CONFIG)
        if (home / name).is_file()
    }
    content = path.read_bytes()
    return ModelFile(str(path), content, path.absolute() if _weight_files(content) else None, configs)


def _whole_model(path: Path) -> ModelFile:
    file = read_model(path)
    for start, fault in _NOT_MODELS.items():
        if file.content.startswith(start):
            _refuse(f"{path}: {fault}")
    if file.path and (missing := [name for name in _weight_files(file.content) if not (path.parent / name).exists()]):
        _refuse(f"{path}: its weights are in {missing[0]!r}, which is not beside it; copy that file too")
    return file


def _weight_files(content: bytes) -> list[str]:
    """The files in which an ONNX model keeps its weights, relative to its folder."""
    if _LOCATION_KEY not in content:
        return []
    onnx = require("onnx")
    try:
        graph = onnx.load_from_string(content).graph
    except Exception:  # Protobuf cannot parse it, and the engine will say so.
        return []
    return sorted(set(_locations(graph)))


def _locations(graph: Any) -> Iterator[str]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        yield from (entry.value for entry in tensor.external_data if entry.key == "location")
    for attribute in attributes:
        if attribute.HasField("g"):
            yield from _locations(attribute.g)


def _refuse(message: str) -> NoReturn:
    raise InvalidRequest(message, field="model") from None


def _only_model_in(folder: Path) -> Path:
    usual = [folder / name for name in _USUAL_FILES if (folder / name).is_file()]
    found = usual[:1] or sorted(path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES)
    if len(found) != 1:
        choices = " or ".join(path.name for path in found) or "an .onnx or .tflite file"
        _refuse(f"{folder}: is a folder; give {choices}")
    return found[0]


def _download(hub: Any, repository: str, file: str | None) -> Path:
    def fetch(name: str) -> Path | None:
        with suppress(require("huggingface_hub.errors").EntryNotFoundError):
            return Path(hub.hf_hub_download(repository, name))
        return None

    # The usual names come first because they need no listing, so a cached model works offline.
    for name in [file] if file else _USUAL_FILES:
        if model := fetch(name):
            break
    else:
        models = [name for name in hub.list_repo_files(repository) if name.endswith(_SUFFIXES)]
        if not models:
            _refuse(f"{repository}: has no .onnx or .tflite file; export the model and give its path")
        if file or len(models) > 1:
            _refuse(f"{repository}: add one of its files, as in {repository}/{' or '.join(models)}")
        name = models[0]
        model = Path(hub.hf_hub_download(repository, name))
    # The hub's cache keeps a repository's layout, so these land where `read_model` looks.
    fetch(CONFIG)
    fetch(PROCESSOR_CONFIG)
    for weights in map(PurePosixPath, _weight_files(model.read_bytes())):
        if weights.is_absolute() or ".." in weights.parts:
            _refuse(f"{repository}/{name}: its weights must lie in its own folder, not in {str(weights)!r}")
        hub.hf_hub_download(repository, str(PurePosixPath(name).parent / weights))
    return model
