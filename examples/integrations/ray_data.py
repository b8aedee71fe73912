"""Detect objects in a folder of images with Ray Data, with a preset and a model in each actor.

    python examples/integrations/ray_data.py yolox yolox_nano.onnx photos/

It starts a cluster on this machine alone. For your own cluster, call `ray.init` yourself and then `detect`. Needs
`ray[data]`, ONNX Runtime and Pillow.
"""

import argparse
import json
import os
import site
import tempfile
from pathlib import Path

import lanewise as lw


def session_of(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Ray gives each actor one core.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Detector:
    """A preset travels as its settings, and each actor compiles the kernels for its own processor."""

    def __init__(self, preset, model):
        self.preset, self.session = preset, session_of(model)

    def __call__(self, row):
        tensor, geometry = self.preset.pre(row["image"])
        found = self.preset.post(self.session.run(self.preset.output_names, {self.preset.input_name: tensor}), geometry)
        columns = found.class_id.tolist(), found.score.tolist(), found.xyxy.tolist()
        return [
            {"path": row["path"], "class_id": class_id, "score": score, "xyxy": xyxy}
            for class_id, score, xyxy in zip(*columns, strict=True)
        ]


def detect(preset_name, model, folder, *, actors):
    """A dataset with one row for each detection. `model` is the bytes of an ONNX file."""
    import ray.data

    preset = lw.preset(preset_name, session=session_of(model), source="rgb")
    images = ray.data.read_images(folder, mode="RGB", include_paths=True)
    return images.flat_map(
        Detector, fn_constructor_args=(preset, model), compute=ray.data.ActorPoolStrategy(size=actors)
    )


def start_local_cluster(home, *, cpus):
    """A cluster on the loopback address that contacts no other. Call it before importing Ray or ONNX Runtime."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", ORT_DISABLE_TELEMETRY="1")
    # Despite its name, this is what keeps Ray on the loopback address on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Without this file in its home, Ray asks the clouds' metadata services where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=str(home))
    import ray

    return ray.init(address="local", num_cpus=cpus, include_dashboard=False, _temp_dir=str(home))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("preset")
    parser.add_argument("model", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--actors", type=int, default=2)
    options = parser.parse_args()
    model = options.model.read_bytes()
    # One more core than actors, for the tasks that read the files.
    with tempfile.TemporaryDirectory() as home, start_local_cluster(Path(home), cpus=options.actors + 1):
        for row in detect(options.preset, model, options.folder, actors=options.actors).iter_rows():
            print(json.dumps(row))


if __name__ == "__main__":
    main()
