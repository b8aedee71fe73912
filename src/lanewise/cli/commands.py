"""The vision commands: their options and their help. Each imports its work when it runs."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

app = typer.Typer()


class Target(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    emulator = "emulator"


_MODEL_HELP = "An .onnx or .tflite file, or OWNER/REPOSITORY[/FILE] on the Hugging Face hub."
Model = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
Media = Annotated[
    list[Path], typer.Argument(metavar="INPUT", help="Images, videos, or folders of them.", readable=False)
]
_PRESET_OPTION = typer.Option(
    "--preset", "-p", metavar="NAME", help="A name that `lanewise info` lists, or a saved .json file."
)
PresetName = Annotated[str, _PRESET_OPTION]
ModelPreset = Annotated[
    str | None,
    typer.Option(
        "--preset",
        "-p",
        metavar="NAME",
        help="A name or a saved .json file, if the model does not say what it is.",
    ),
]
LabelFile = Annotated[
    Path | None, typer.Option("--labels", metavar="FILE", help="Class names, as text, JSON or YAML; or coco.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a keyword of the preset, as in width=416. Repeatable."),
]
Score = Annotated[float | None, typer.Option(help="Keep only what scores above this. The preset has a default.")]
Draw = Annotated[Path | None, typer.Option(metavar="DIR", help="Write a copy of each input with the results drawn.")]
Source = Annotated[str | None, typer.Option(metavar="FORMAT", help="The frames' pixel format, such as bgr or nv12.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
Maps = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write each map as a .npy file, with a preview.")
]
On = Annotated[
    Target, typer.Option("--target", help="Where pre- and postprocessing run. emulator runs the GPU kernels, slowly.")
]
JsonLines = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each image or frame.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def _find(*arguments: Any, output: Path | None = None) -> NoReturn:
    # This needs Pillow, so it follows the model: the extra that a missing engine names brings both.
    from lanewise.cli.detect import find

    raise typer.Exit(find(*arguments, output=output))


@app.command()
def detect(
    model: Model,
    inputs: Media,
    preset: ModelPreset = None,
    score: Score = None,
    iou: Annotated[
        float | None, typer.Option(help="Of two boxes that overlap more than this, keep the better.")
    ] = None,
    changes: Changes = None,
    labels: LabelFile = None,
    classes: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="Keep only these classes, by name or number.")
    ] = None,
    tile: Annotated[
        int | None, typer.Option(metavar="SIDE", min=1, help="Search large pictures in squares of so many pixels.")
    ] = None,
    tile_overlap: Annotated[float, typer.Option(help="The fraction of a tile that its neighbour shares.")] = 0.2,
    coco: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results for pycocotools.")] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="COCO annotations that give --coco its image and category ids.")
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The counts that are black and white in 16-bit files.")
    ] = None,
    percentiles: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="Take that window from each frame's histogram, as in 1,99.")
    ] = None,
    draw: Draw = None,
    target: On = Target.cpu,
    as_json: JsonLines = False,
) -> None:
    """Find objects in images and videos with an ONNX or TFLite detector.

    Prints each object's label, score and box (x1 y1 x2 y2, in pixels of the upright picture), then each stage's time.
    The model says how to feed and read it. If it does not, `lanewise inspect MODEL` lists the presets that fit.
    A file that cannot be read is reported, the rest go on, and the exit code is 1.

    \b
        lanewise detect yolo11n.onnx photos/ --draw out/
        lanewise detect pose.tflite clip.mp4 --preset yolov8 --set task=pose --json
        lanewise detect yolo11n.onnx aerial.jpg --classes car,truck --tile 640
        lanewise detect yolo11n.onnx thermal.tiff --percentiles 1,99
    """
    from lanewise.cli.pipeline import Pipeline
    from lanewise.cli.reports import DetectionReport
    from lanewise.cli.settings import parse_changes, parse_classes, parse_window

    if annotations is not None and coco is None:
        raise typer.BadParameter("gives the ids for --coco FILE, which is missing", param_hint="--annotations")
    options = {"keep_classes": classes and parse_classes(classes), **parse_window(window, percentiles)}
    keywords = parse_changes(changes, score=score, iou=iou, **options)
    pipeline = Pipeline(model, preset, keywords, target.value, labels=labels, tile=tile, tile_overlap=tile_overlap)
    _find(pipeline, DetectionReport(pipeline, coco, annotations), inputs, draw, as_json)


@app.command()
def keypoints(
    model: Model,
    inputs: Media,
    preset: ModelPreset = None,
    score: Score = None,
    changes: Changes = None,
    descriptors: Annotated[bool, typer.Option("--descriptors", help="Put the descriptors in the JSON too.")] = False,
    draw: Draw = None,
    target: On = Target.cpu,
    as_json: JsonLines = False,
) -> None:
    """Find keypoints with SuperPoint or XFeat.

    Prints how many each image or frame has. With --json it prints their positions and scores, best first.

    \b
        lanewise keypoints xfeat.onnx photo.jpg -p xfeat --set max_points=500 --draw out/
    """
    from lanewise.cli.pipeline import Pipeline
    from lanewise.cli.reports import KeypointReport
    from lanewise.cli.settings import parse_changes

    pipeline = Pipeline(model, preset, parse_changes(changes, score=score), target.value)
    _find(pipeline, KeypointReport(pipeline, descriptors), inputs, draw, as_json)


@app.command()
def classify(
    model: Model,
    inputs: Media,
    preset: ModelPreset = None,
    top: Annotated[int | None, typer.Option(metavar="K", help="How many classes to print; 5 by default.")] = None,
    changes: Changes = None,
    labels: LabelFile = None,
    draw: Draw = None,
    target: On = Target.cpu,
    as_json: JsonLines = False,
) -> None:
    """Name what images and videos show, with a classifier.

    Prints the likeliest classes of each image or frame, with their probabilities.

    \b
        lanewise classify yolo11n-cls.onnx photos/ --top 3
        lanewise classify resnet50.onnx photo.jpg --preset classifier --labels imagenet.txt
    """
    from lanewise.cli.pipeline import Pipeline
    from lanewise.cli.reports import ClassReport
    from lanewise.cli.settings import parse_changes

    pipeline = Pipeline(model, preset, parse_changes(changes, top_k=top), target.value, labels=labels)
    _find(pipeline, ClassReport(pipeline), inputs, draw, as_json)


@app.command()
def segment(
    model: Model,
    inputs: Media,
    preset: ModelPreset = None,
    score: Annotated[
        float | None, typer.Option(help="With one class, the probability above which a pixel has it.")
    ] = None,
    changes: Changes = None,
    labels: LabelFile = None,
    draw: Draw = None,
    output: Maps = None,
    target: On = Target.cpu,
    as_json: JsonLines = False,
) -> None:
    """Give each pixel a class, with a semantic segmentation model.

    Prints how much of each image or frame each class covers. For a mask of each object, use `lanewise detect`.

    \b
        lanewise segment selfie_segmentation.tflite call.mp4 --draw out/
        lanewise segment segformer/ photos/ --output labels/
    """
    from lanewise.cli.pipeline import Pipeline
    from lanewise.cli.reports import SegmentationReport
    from lanewise.cli.settings import parse_changes

    pipeline = Pipeline(model, preset, parse_changes(changes, score=score), target.value, labels=labels)
    _find(pipeline, SegmentationReport(pipeline), inputs, draw, as_json, output=output)


@app.command()
def depth(
    model: Model,
    inputs: Media,
    preset: ModelPreset = None,
    changes: Changes = None,
    draw: Draw = None,
    output: Maps = None,
    target: On = Target.cpu,
    as_json: JsonLines = False,
) -> None:
    """Estimate how far away each pixel is.

    Prints the nearest and the farthest value of each image or frame, in the model's own unit.

    \b
        lanewise depth depth_anything.onnx photo.jpg --preset depth_anything --output depths/
    """
    from lanewise.cli.pipeline import Pipeline
    from lanewise.cli.reports import DepthReport
    from lanewise.cli.settings import parse_changes

    pipeline = Pipeline(model, preset, parse_changes(changes), target.value)
    _find(pipeline, DepthReport(pipeline), inputs, draw, as_json, output=output)


@app.command()
def preprocess(
    inputs: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Images, or folders.", readable=False)],
    preset: PresetName,
    output: Output,
    changes: Changes = None,
    as_json: JsonLines = False,
) -> None:
    """Turn images into input tensors.

    Writes NAME.npy for each image, and NAME.preview.png, which shows what the model would see.

    \b
        lanewise preprocess photo.jpg --preset yolov8 --set dtype=float16 --output tensors/
    """
    from lanewise.cli.settings import parse_changes, preset_for_files
    from lanewise.cli.tensors import save_tensors

    pre = preset_for_files(preset, parse_changes(changes)).pre
    raise typer.Exit(save_tensors(pre, inputs, output, as_json))


@app.command()
def diff(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The image that the tensor was made from.")],
    tensor: Annotated[
        Path, typer.Argument(metavar="TENSOR", help="A .npy or .npz file, or raw bytes as .bin or .raw.")
    ],
    preset: PresetName,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Say why your own input tensor differs from the preset's.

    Wrong preprocessing never raises; the model only gets worse. Save the tensor that your code gives the model with
    numpy.save, and this names each difference: channel order, a missing /255, mean and std, filter, stretch or
    letterbox, alignment, padding, size, layout and more. Use a colourful photo that is not square.
    The exit code is 0 if the tensor matches, and 1 if it does not.

    \b
        lanewise diff photo.jpg my_input.npy --preset yolov8
    """
    from lanewise.cli.output import print_json
    from lanewise.cli.settings import parse_changes, preset_for_files
    from lanewise.media.diff import diff

    report = diff(image, tensor, preset_for_files(preset, parse_changes(changes)))
    if as_json:
        print_json(**report.as_dict())
    else:
        print(report)
    raise typer.Exit(int(not report.matches))


@app.command()
def inspect(model: Model, as_json: AsJson = False) -> None:
    """Show a model's ports, and the presets that fit them.

    It also lists what the model does not say. If no preset fits, it gives the reason against each.

    \b
        lanewise inspect yolox_nano.onnx
    """
    from lanewise.cli.inspection import inspect_model

    inspect_model(model, as_json)


@app.command()
def bench(
    preset: Annotated[str | None, _PRESET_OPTION] = None,
    processor: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A hub name, a folder or a class of transformers, whose processor to race."),
    ] = None,
    source: Source = None,
    frame: Annotated[
        str, typer.Option(metavar="WIDTHxHEIGHT|IMAGE", help="The frames' size in pixels, or an image to use.")
    ] = "1920x1080",
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help=_MODEL_HELP)] = None,
    changes: Changes = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long each stage is timed.")] = 1.0,
    target: On = Target.cpu,
    as_json: AsJson = False,
) -> None:
    """Time a preset, or race a Hugging Face processor, on this machine.

    Times the preprocessing of a frame of noise, in BGR unless --source or a saved preset says otherwise. With --model
    it times the model and the decoding too. Decoding depends on the scene, so give it a real image.

    \b
        lanewise bench --preset yolov8 --frame 3840x2160 --source nv12
        lanewise bench --model yolox_nano.onnx --frame street.jpg
        lanewise bench --processor facebook/dinov2-small --set backend=pil
    """
    from lanewise.cli.bench import bench_preset, bench_processor
    from lanewise.cli.settings import parse_changes

    keywords = parse_changes(changes, source=source)
    if processor is not None:
        if preset or model or source or target is not Target.cpu:
            raise typer.BadParameter("takes no --preset, --model, --source or --target", param_hint="--processor")
        bench_processor(processor, keywords, frame, seconds=seconds, as_json=as_json)
        return
    bench_preset(preset, keywords, frame, model, seconds=seconds, target=target.value, as_json=as_json)


@app.command()
def export(
    name: Annotated[str, typer.Option(help="Goes into the names of the files, functions and CMake target.")],
    tier: Annotated[str, typer.Option(help="baseline, avx2 or avx512 for x86-64; neon for AArch64.")],
    output: Output,
    what: Annotated[
        str | None,
        typer.Argument(
            metavar="[WHAT]",
            help="A preset's name, or a .json file with a saved preset or request. --model may say it itself.",
        ),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="FILE", help=_MODEL_HELP)] = None,
    preset: ModelPreset = None,
    labels: LabelFile = None,
    system: Annotated[
        str | None, typer.Option(help="linux, android, macos or windows. By default, the one that this runs on.")
    ] = None,
    source: Source = None,
    max_frame: Annotated[
        str | None, typer.Option(metavar="WIDTHxHEIGHT", help="The largest frames to take; 4096x4096 by default.")
    ] = None,
    frame: Annotated[
        str | None, typer.Option(metavar="WIDTHxHEIGHT", help="Compile this one size in, and the thresholds too.")
    ] = None,
    head: Annotated[
        list[str] | None,
        typer.Option(metavar="SHAPE[:DTYPE]", help="Without --model: an output, as in 1x84x8400:float16. Repeatable."),
    ] = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Compile a model's pre- and postprocessing, or a saved request, for a C or C++ program.

    Writes object files, a header and a CMake target, and prints their paths. They need neither Python
    nor LLVM, and give the same bits as Python. Each call states its frame's size and the thresholds.

    \b
        lanewise export --model yolo11n.onnx --source nv12 --name camera --tier avx2 -o exports
        lanewise export yolov8 --head 1x84x8400 --source bgr --name camera --tier neon -o exports
        lanewise export request.json --name narrow --tier neon --system android -o exports
    """
    from lanewise.cli.export import choose_source, export_files
    from lanewise.cli.settings import parse_changes

    if what is not None and preset is not None:
        raise typer.BadParameter(f"names the preset, as {what} does; give one", param_hint="--preset")
    chosen = choose_source(what or preset, model, labels, parse_changes(changes, source=source))
    export_files(chosen, max_frame, frame, head or [], output, name=name, tier=tier, system=system, as_json=as_json)


@app.command()
def info(as_json: AsJson = False) -> None:
    """Show what Lanewise uses on this machine.

    That is the CPU tier, the GPU, the kernel cache, the operations, the presets and the optional packages.
    """
    from lanewise.cli.info import show_info

    show_info(as_json)
