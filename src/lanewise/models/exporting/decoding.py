"""`lanewise_NAME_decode`: a decoder whose geometry and thresholds come with the call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from lanewise import lang
from lanewise.authoring.export import interface
from lanewise.authoring.export.calling import Memory, Workspace, require_apart, require_buffer
from lanewise.authoring.export.data import Draft
from lanewise.authoring.export.entry import span_bytes
from lanewise.authoring.export.linking import Reply, define_function, object_around
from lanewise.authoring.program import Program
from lanewise.codegen.target import Target
from lanewise.contract.geometry import PLACEMENT_FIELDS
from lanewise.contract.plan import Plan, Port, Recipe
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.lang import Pointer, Ptr, Value, f64, i32, i64, trace, u8, u64
from lanewise.models.exporting.canvases import Canvases, refuse_changing_canvas
from lanewise.ops.preproc.plan import Size
from lanewise.stages.pixels.frames import MAX_SIDE

PLACEMENT = TensorSpec((1, len(PLACEMENT_FIELDS)), "int32")
TRACED = SimpleNamespace(
    select=lang.select,
    maximum=lang.maximum,
    sqrt=lang.sqrt,
    log=lang.external("log", f64, f64),
    pow=lang.external("pow", f64, f64, f64),
)
"""For equations that planning computes with `placement.PYTHON`."""

HeadsAt = Callable[[Size], list[TensorSpec]]
"""The model's outputs for a canvas, in the decoder's order."""


class Arguments(SimpleNamespace):
    """The checked arguments of a call, while it is traced."""

    reply: Reply
    canvas: list[Value]
    geometry: Any
    heads: list[Pointer]
    placement: Pointer
    """A row of a placement tensor."""
    thresholds: dict[str, Value]
    results: Pointer
    pixels: Pointer
    pixel_room: Value
    draft: Draft
    summary: Pointer


class Results:
    """The C struct of a decoder's outputs that have a fixed size. `members` are one image's, in order."""

    def __init__(self, members: dict[str, TensorSpec], summary: Sequence[str]) -> None:
        scalars = {name: TensorSpec((), "int32") for name in summary}
        self.members = scalars | members
        self.offsets = {}
        end = 0
        for name, spec in self.members.items():
            self.offsets[name] = end = end + -end % spec.itemsize
            end += spec.size * spec.itemsize
        self.size = end
        self.alignment = max(spec.itemsize for spec in self.members.values())

    def at(self, results: Pointer, name: str) -> Pointer:
        return results.offset(self.offsets[name]).cast(lang.element_type(self.members[name].dtype))


class Decoding:
    """What all decoders share. A subclass makes the requests, fills in the descriptor and runs it."""

    has_placement: ClassVar[bool] = True
    """Whether the last input is a placement tensor."""
    results: Results | None = None
    pixels: str | None = None
    """The parameter for an output whose size follows the frame."""
    pixels_dtype = "uint8"
    summary = ""
    """What the function writes, for the header."""

    def __init__(self, name: str, post: Any, canvases: Canvases, max_frame: Size, heads_at: HeadsAt) -> None:
        self._name = name
        self.post = post
        self.canvases = canvases
        self.max_frame = max_frame
        self.thresholds: dict[str, float] = {}
        """The default of each that the function takes."""
        heads = [heads_at(canvas) for canvas in canvases.probes]
        if not canvases.is_fixed:
            heads.append([self._at_largest(specs) for specs in zip(*heads, strict=True)])
        self.heads = heads
        """For each sample."""
        requests = [self._request(*sample) for sample in zip(heads, canvases.samples, strict=True)]
        self.plans: list[Plan[Any]] = [request.implementation.check_inference(request) for request in requests]
        operation: Any = requests[0].implementation
        self.programs: list[Program] = [operation.cpu_program(plan) for plan in self.plans]
        if len({program[:2] for program in self.programs}) > 1:
            refuse_changing_canvas("the model's outputs change their layout with it")
        self.plan = self.plans[-1]
        self.ports: Sequence[Port] = self.plan.ports[: len(heads[0])]

    def _request(self, heads: list[TensorSpec], canvas: Size) -> Request[Any]:
        raise NotImplementedError

    def _prepare(self, given: Arguments) -> list[Pointer]:
        """Fills in the draft, and returns the address of each output."""
        raise NotImplementedError

    def _check(self, given: Arguments) -> Value:
        """Makes the decoder's own checks. Returns the bytes of `pixels` that the call may write."""
        nothing: Value = i64(0)
        return nothing

    def _finish(self, given: Arguments) -> None:
        """After the kernel has run."""

    def _at_largest(self, probed: Sequence[TensorSpec]) -> TensorSpec:
        steps = self.canvases.steps(self.canvases.largest)
        axes = zip(*[spec.shape for spec in probed], strict=True)
        return TensorSpec([self.canvases.rule(axis, "an output's shape").at(steps) for axis in axes], probed[0].dtype)

    def trace(self, tier: Target, recipe: Recipe) -> trace.Module:
        """`recipe` is the scratch that the header states."""

        def decode(reply: Reply, heads: Pointer, count: Value, geometry: Pointer, *rest: Any) -> None:
            others = iter(rest)
            given = Arguments(reply=reply, thresholds={name: next(others) for name in self.thresholds})
            self._take_geometry(given, geometry)
            read = [*self._take_heads(given, heads, count), Memory("geometry", geometry, interface.Geometry.size)]
            for name, value in given.thresholds.items():
                reply.demand((value >= 0.0) & (value <= 1.0), f"{name} must be from 0 to 1")
            written = []
            if self.results:
                given.results = next(others)
                require_buffer(reply, "results", given.results, self.results.alignment)
                written.append(Memory("results", given.results, self.results.size))
            if self.pixels:
                given.pixels, given.pixel_room = next(others), next(others)
                written.append(Memory(self.pixels, given.pixels, self._check(given)))
            workspace = Workspace(reply, recipe, interface.scratch_macro(self._name), *others)
            require_apart(reply, read, [*written, workspace.memory])

            given.draft = Draft(self.plan, self.programs[-1])
            ports = [*given.heads, *[given.placement] * self.has_placement, *self._prepare(given)]
            reply.require_success(workspace.run(given.draft.descriptor, ports), failures)
            self._finish(given)

        types = [Ptr[interface.Head], u64, Ptr[interface.Geometry], *[f64] * len(self.thresholds)]
        types += [Ptr[u8]] * bool(self.results) + [Ptr[u8], u64] * bool(self.pixels)
        with object_around(self.programs[-1], tier) as (module, failures):
            define_function(f"lanewise_{self._name}_decode", "decode", [*types, *Workspace.TYPES], decode)
        return module

    def _take_geometry(self, given: Arguments, geometry: Pointer) -> None:
        require_buffer(given.reply, "geometry", geometry, interface.Geometry.alignment)
        given.geometry = fields = geometry[0]
        given.canvas = [fields.width, fields.height]
        ranges = dict.fromkeys(("source_x", "source_y", "left", "top"), (-(MAX_SIDE**2), MAX_SIDE**2))
        for side, canvas, frame in zip(("width", "height"), self.canvases.largest, self.max_frame, strict=True):
            ranges[side] = canvas if self.canvases.is_fixed else 1, canvas
            ranges[f"source_{side}"] = 1, frame
            ranges[f"scaled_{side}"] = 1, MAX_SIDE**2
        holds = ((fields.width % self.canvases.step) | (fields.height % self.canvases.step)) == 0
        for name, (least, most) in ranges.items():
            holds &= (getattr(fields, name) >= least) & (getattr(fields, name) <= most)
        given.reply.demand(holds, f"geometry must be one that lanewise_{self._name}_preprocess wrote")
        given.placement = fields.pointer_to(PLACEMENT_FIELDS[0]).cast(i32)

    def _take_heads(self, given: Arguments, heads: Pointer, count: Value) -> list[Memory]:
        reply, names = given.reply, ", ".join(port.name for port in self.ports)
        reply.demand(
            (count == len(self.ports)) & ~heads.is_null, f"heads must be an array of {len(self.ports)}: [{names}]"
        )
        steps = self.canvases.steps([side.to(i64) for side in given.canvas])
        given.heads = []
        read = []
        for number, port in enumerate(self.ports):
            name, head = f"heads[{number}]", heads[number]
            rule = self.canvases.rule([span_bytes(plan.ports[number]) for plan in self.plans], "an output's size")
            size = rule.at(steps)
            wanted = "what the model gives for this geometry" if any(rule[1:]) else f"{rule.start}, for {port.spec}"
            require_buffer(reply, f"{name}.data", head.data, port.spec.itemsize)
            # A longer one is another output, or that of another model.
            reply.demand(head.bytes == size.to(u64), f"{name}.bytes must be {wanted}")
            given.heads.append(head.data)
            read.append(Memory(name, head.data.offset(port.spec.extent[0]), size))
        return read
