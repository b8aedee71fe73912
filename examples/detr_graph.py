"""facebook/detr-resnet-50 (Apache-2.0) as an ONNX model, built from its published weights without PyTorch.

    python -m examples.detr_graph

The input is `pixel_values` [batch, 3, height, width]. The outputs are `logits` [batch, 100, 92], whose last class is
"no object", and `pred_boxes` [batch, 100, 4], as centre and size in 0..1.
"""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import platformdirs
import safetensors.numpy

from examples.detr_network import build_model

REPOSITORY = "facebook/detr-resnet-50"
GRAPH_VERSION = 1  # Raise this when the graph changes, so that cached copies are rebuilt.


class HubUnreachable(Exception):
    """The model is not on this machine and could not be downloaded."""


@dataclass(frozen=True)
class Detr:
    path: Path
    labels: list[str]


def load() -> Detr:
    """The .onnx file and the name of each class. Only the first call needs the network."""
    folder = platformdirs.user_cache_path("lanewise-examples") / f"detr-resnet-50-v{GRAPH_VERSION}"
    model_path, config_path = folder / "model.onnx", folder / "config.json"
    if not (model_path.is_file() and config_path.is_file()):
        config = download("config.json").read_bytes()
        weights = safetensors.numpy.load_file(download("model.safetensors"))
        write_atomically(config_path, config)
        write_atomically(model_path, build_model(weights, json.loads(config)).SerializeToString())
    names = json.loads(config_path.read_bytes())["id2label"]
    return Detr(model_path, [names[str(class_id)] for class_id in range(len(names))])


def download(name: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, name))
    except Exception as error:  # The hub's transports have no common base class, and they change between releases.
        reason = str(error).strip().partition("\n")[0]
        raise HubUnreachable(
            f"could not download {name} of {REPOSITORY} from the Hugging Face hub ({type(error).__name__}: {reason})"
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    """An interrupted or concurrent build must never leave half a file under the final name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(content)
        draft.replace(path)


if __name__ == "__main__":
    try:
        print(load().path)
    except HubUnreachable as error:
        sys.exit(str(error))
