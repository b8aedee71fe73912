"""`lanewise bench`."""

from __future__ import annotations

import importlib
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import typer
from numpy.typing import NDArray

from lanewise.cli.output import print_json, print_rows, progress_bars
from lanewise.cli.settings import choose_preset, frame_specs, parse_shape, require_no_source
from lanewise.contract import hub
from lanewise.contract.errors import ExecutionFailed, UnsupportedTarget
from lanewise.contract.extras import require
from lanewise.models.catalog import CATALOG
from lanewise.models.engines import open_engine
from lanewise.models.fitting import fit
from lanewise.models.fitting.recognition import recognised
from lanewise.models.network import Network, on_host
from lanewise.models.preset import Preset, assemble, recipe_of
from lanewise.models.recipes import split
from lanewise.runtime.report import active_tier_name

_LEAST_CALLS = 3
_MAX_NOISE_SIDE = 16384


def bench_preset(
    preset: str | None,
    changes: Mapping[str, Any],
    frame: str,
    model: str | None,
    *,
    seconds: float,
    target: str,
    as_json: bool,
) -> None:
    """`frame` is a size or an image file. Without a `preset`, it is the one that the `model` is taken for."""
    network = None if model is None else Network(open_engine(model))
    if preset is None:
        if network is None:
            raise typer.BadParameter("give one, or --model or --processor", param_hint="--preset")
        preset = recognised(network, changes)
    if len(size := parse_shape(frame)) == 2:
        usual = {"source": "bgr"} if preset in CATALOG else {}
        source = choose_preset(preset, {**usual, **changes}).pre.settings["source"]
        width, height = size
        (spec,) = frame_specs(source, width, height)
        pixels = np.random.default_rng(0).integers(0, np.iinfo(spec.dtype).max + 1, spec.shape, spec.dtype)
    elif Path(frame).exists():
        from lanewise.media.images import read_image

        require_no_source(changes)
        source, pixels = "rgb", read_image(Path(frame))
        height, width = pixels.shape[:2]
    else:
        _refuse_frame(frame)
    keywords = {**changes, "source": source}
    recipe = recipe_of(preset)
    given = split(keywords, recipe)
    chosen = assemble(recipe, given, None if network is None else fit(recipe, given, network), network, target=target)
    with progress_bars() as bars:
        bars.add_task("timing", total=None)
        stages = _time_stages(chosen, pixels, network, seconds)
    setup = {"preset": chosen.name, "source": chosen.pre.settings["source"], "width": width, "height": height}
    tier = active_tier_name() if target == "cpu" else target
    if as_json:
        print_json(**setup, tier=tier, stages=stages)
        return
    print("{preset} on a {source} frame of {width}x{height}, tier {tier}".format(**setup, tier=tier))
    columns = {"median": "median", "p90": "p90", "first": "first call"}
    rows = [(name, *(f"{1000 * times[key]:.3f} ms" for key in columns)) for name, times in stages.items()]
    print_rows([("", *columns.values()), *rows], indent=2)
    print(f"{1 / sum(times['median'] for times in stages.values()):.0f} frames a second")


def _time_stages(preset: Preset, frame: NDArray[Any], network: Network | None, seconds: float) -> dict[str, Any]:
    stages: dict[str, Any] = {}

    def measure(name: str, call: Callable[[], Any]) -> Any:
        times: list[float] = []
        deadline = float("inf")
        while len(times) <= _LEAST_CALLS or time.perf_counter() < deadline:
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
            deadline = min(deadline, time.perf_counter() + seconds)
        median, p90 = np.percentile(times[1:], [50, 90]).tolist()
        stages[name] = {"median": median, "p90": p90, "first": times[0], "calls": len(times) - 1}
        return result

    tensor, geometry = measure("preprocess", lambda: preset.pre(frame))
    if network is not None:
        network.require_known_inputs()
        tensor, layout = on_host(tensor), preset.pre.settings["layout"]
        outputs = measure("model", lambda: network.run(preset.output_names or list(network.outputs), tensor, layout))
        if preset.post is not None:
            measure("decode", lambda: preset.post.batch(outputs, [geometry] * (network.fixed_batch or 1)))
    return stages


def bench_processor(name: str, changes: Mapping[str, Any], frame: str, *, seconds: float, as_json: bool) -> None:
    """Races `lw.processor` against transformers, each on one thread, from a PIL image to PyTorch's tensors."""
    from lanewise.media.images import read_image
    from lanewise.processors.loading import processor
    from lanewise.processors.outputs import first_difference

    if len(size := parse_shape(frame)) == 2 and all(0 < side <= _MAX_NOISE_SIDE for side in size):
        pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    elif Path(frame).exists():
        pixels = read_image(Path(frame))
    else:
        _refuse_frame(frame)
    with progress_bars() as bars:
        bars.add_task("timing", total=None)
        original = _original_processor(name, dict(changes))
        image = require("PIL.Image").fromarray(pixels)
        contestants = {"transformers": original, "lanewise": processor(original)}
        calls = {label: partial(each, image, return_tensors="pt") for label, each in contestants.items()}
        difference = first_difference(calls["lanewise"](), calls["transformers"]())
        medians = _medians_in_turns(calls, 2 * seconds)
    setup = {"processor": type(original).__name__, "width": image.width, "height": image.height}
    gain = medians["transformers"] / medians["lanewise"]
    if as_json:
        print_json(**setup, tier=active_tier_name(), medians=medians, gain=gain, same_bits=difference is None)
    else:
        print("{processor} on an image of {width}x{height}, tier {tier}".format(**setup, tier=active_tier_name()))
        print_rows([(label, f"{1000 * median:.3f} ms") for label, median in medians.items()], indent=2)
        print(f"{gain:.1f} times as fast on one thread" + ("" if difference else ", with the same bits"))
    if difference:
        raise ExecutionFailed(f"the results are not the same: {difference}")


def _original_processor(name: str, settings: dict[str, Any]) -> Any:
    from lanewise.processors import configs, families

    is_class = families.plain_name(name) in families.CLASSES and not Path(name).exists()
    if not is_class:
        # This refuses a mistyped path before transformers could send it to the hub.
        configs.describe(configs.find(name))
    try:
        transformers = importlib.import_module("transformers")
        importlib.import_module("torch").set_num_threads(1)
    except ImportError:
        message = "this needs transformers; install it with: pip install transformers torch torchvision"
        raise UnsupportedTarget(message) from None
    if not is_class:
        place = name.removeprefix(hub.PREFIX)
        return transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False, **settings)
    is_pil = settings.pop("backend", None) == "pil" or name.endswith("Pil")
    class_name = families.plain_name(name) + "Pil" * is_pil
    if not hasattr(transformers, class_name):
        raise typer.BadParameter(f"this transformers has no {class_name}", param_hint="--processor")
    return getattr(transformers, class_name)(**settings)


def _medians_in_turns(calls: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """A turn is a few calls in a row. Taking turns spreads a drift in the machine's speed over all."""
    times: dict[str, list[float]] = {label: [] for label in calls}
    deadline = time.perf_counter() + seconds
    while True:
        for label, call in calls.items():
            times[label] += timeit.repeat(call, repeat=_LEAST_CALLS, number=1)
        if time.perf_counter() >= deadline:
            return {label: float(np.median(samples)) for label, samples in times.items()}


def _refuse_frame(frame: str) -> NoReturn:
    raise typer.BadParameter(f"must be a size such as 1920x1080, or an image; got {frame!r}", param_hint="--frame")
