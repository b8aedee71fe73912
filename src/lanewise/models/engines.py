"""ONNX Runtime and LiteRT behind one interface: named ports, and a run that threads and forked processes can share."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import ExecutionFailed, InvalidRequest, UnsupportedTarget, brief
from lanewise.contract.extras import require
from lanewise.contract.first_use import ForkSafeLock
from lanewise.models.files import ModelFile, locate, read_model

Quant = tuple[float, int]
Run = Callable[[], list[NDArray[Any]]]
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

# ONNX Runtime logs each error that it raises, and we report those ourselves.
_FATAL_ONLY = 4
_ONNX_DTYPES = {"float": "float32", "double": "float64"}
_CUDA_PROVIDER = "CUDAExecutionProvider"
_CARD_PROVIDERS = (_CUDA_PROVIDER, "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")
_QUANTISED = ("int8", "uint8", "int16", "uint16")


class Port(NamedTuple):
    name: str
    dtype: str
    shape: list[Any]
    """A side that the model leaves open is a name or None."""
    quant: Quant | None = None
    """The scale and zero point, if the model states them."""

    def side(self, axis: int) -> int | None:
        """The length of an axis, or None if it is open."""
        side = self.shape[axis]
        return side if isinstance(side, int) and side > 0 else None

    def __str__(self) -> str:
        return f"{self.name} {self.shape}"


class Engine:
    """A model that is ready to run. `handle` is the engine's own session or interpreter."""

    inputs: list[Port]
    outputs: list[Port]
    metadata: Mapping[str, str] = {}
    """An ONNX model's. A TFLite model has its own in its file."""
    device = "cpu"
    """Where it runs, such as "cuda:0". `run` takes device buffers that lie there."""

    def __init__(self, handle: Any, file: ModelFile | None, options: Mapping[str, Any]) -> None:
        self.handle, self._file, self._options = handle, file, options
        self._process = os.getpid()

    @classmethod
    def open(cls, file: ModelFile, options: Mapping[str, Any]) -> Engine:
        try:
            return cls(cls._load(file, **options), file, options)
        except (InvalidRequest, UnsupportedTarget, MemoryError):
            raise
        except Exception as error:  # The engines' errors have no common base class.
            message = f"{file.name}: cannot load it; is it an ONNX or TFLite model? {error}"
            raise InvalidRequest(message, field="model") from None

    @staticmethod
    def _load(file: ModelFile, *, threads: int | None, providers: Providers | None) -> Any:
        raise NotImplementedError

    def _run(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        raise NotImplementedError

    @property
    def file(self) -> ModelFile | None:
        """None for a caller's session or interpreter that does not say where it came from."""
        return self._file

    def run(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The named outputs, in memory of their own."""
        if self._process != os.getpid():
            self._leave_parent()
        try:
            return self._run(names, feed)
        except MemoryError:
            raise
        except Exception as error:  # The engines' errors have no common base class.
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feed.items())
            raise ExecutionFailed(f"the model failed on {shapes}; does it need another size? {error}") from None

    def bind(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> Run:
        """`run` on whatever the arrays of `feed` then hold. Each call may overwrite the outputs of the last."""
        return functools.partial(self.run, names, feed)

    def _leave_parent(self) -> None:
        """A forked child has none of the engine's threads, and would wait for them for ever."""
        if (file := self.file) is not None:
            self._abandon_handle()
            self.handle = self._load(file, **self._options)
        self._process = os.getpid()

    def _abandon_handle(self) -> None:
        """Destroying a parent's engine would join its threads, so its reference count must never reach zero."""
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.handle))

    def __del__(self) -> None:
        if self._process != os.getpid():
            self._abandon_handle()

    def __reduce__(self) -> tuple[Any, ...]:
        if (file := self.file) is None:
            raise TypeError("an open session or interpreter cannot be pickled; make the Model from the model's file")
        return type(self).open, (file, self._options)


class OnnxRuntime(Engine):
    def __init__(self, handle: Any, file: ModelFile | None, options: Mapping[str, Any]) -> None:
        super().__init__(handle, file, options)
        self.metadata = handle.get_modelmeta().custom_metadata_map
        if (provider := handle.get_providers()[0]) in _CARD_PROVIDERS:
            self.device = f"cuda:{handle.get_provider_options().get(provider, {}).get('device_id', 0)}"
        ports = [[_onnx_port(port) for port in side] for side in (handle.get_inputs(), handle.get_outputs())]
        is_quantised = any(port.dtype in _QUANTISED for side in ports for port in side)
        quants = _onnx_quantisation(self.file.content) if is_quantised and self.file else {}
        self.inputs, self.outputs = ([port._replace(quant=quants.get(port.name)) for port in side] for side in ports)

    @classmethod
    def around(cls, session: Any) -> OnnxRuntime:
        """For a caller's session. A copy in another process gets its providers and its number of threads."""
        threads = session.get_session_options().intra_op_num_threads or None
        settings = session.get_provider_options()
        providers = [(name, settings.get(name, {})) for name in session.get_providers()]
        return cls(session, None, {"threads": threads, "providers": providers})

    @property
    def file(self) -> ModelFile | None:
        # A session has no public way to its model, and no other way to a port's quantisation.
        if self._file is None and (path := getattr(self.handle, "_model_path", None)):
            with suppress(FileNotFoundError):
                self._file = read_model(Path(path))
        elif self._file is None and (content := getattr(self.handle, "_model_bytes", None)):
            self._file = ModelFile("the session", content)
        return self._file

    @staticmethod
    def _load(file: ModelFile, *, threads: int | None, providers: Providers | None) -> Any:
        # ONNX Runtime reports usage over the network unless told not to.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        onnxruntime = require("onnxruntime")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads or 0
        # Threads that go on spinning after a run would slow the reading and the decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [providers] if isinstance(providers, str) else providers or ["CPUExecutionProvider"]
        wanted = [each if isinstance(each, str) else each[0] for each in providers]
        if unknown := [name for name in wanted if name not in onnxruntime.get_all_providers()]:
            raise InvalidRequest(f"ONNX Runtime has no provider {unknown[0]!r}", field="providers")
        # A list is an order of preference. If none of it can run, ONNX Runtime would quietly take the CPU.
        installed = onnxruntime.get_available_providers()
        usable = [each for each, name in zip(providers, wanted, strict=True) if name in installed]
        session = onnxruntime.InferenceSession(file.path or file.content, options, providers=usable) if usable else None
        if session is None or not set(wanted) & set(session.get_providers()):
            message = f"ONNX Runtime cannot start {' or '.join(wanted)} here; this build has {', '.join(installed)}"
            raise UnsupportedTarget(message, field="providers")
        session.disable_fallback()
        return session

    def _run(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        on_host = all(isinstance(array, np.ndarray) for array in feed.values())
        outputs: list[NDArray[Any]] = self.handle.run(names, feed) if on_host else self._run_from_card(names, feed)
        return outputs

    def _run_from_card(self, names: Sequence[str], feed: Mapping[str, Any]) -> Any:
        binding = self.handle.io_binding()
        ordinal = int(self.device.partition(":")[2])
        for name, array in feed.items():
            if isinstance(array, np.ndarray):
                binding.bind_cpu_input(name, array)
            else:
                binding.bind_input(name, "cuda", ordinal, array.dtype, array.shape, array._settled_address())
        for name in names:
            binding.bind_output(name, "cpu")
        self.handle.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    def bind(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> Run:
        """Outputs in memory that is already ours save 2% of a small detector's time."""
        plain, ports = super().bind(names, feed), {port.name: port for port in self.outputs}
        is_fixed = all(port.side(axis) for port in map(ports.get, names) if port for axis in range(len(port.shape)))
        # Another provider would copy the input when it is bound, and not when it runs.
        if not is_fixed or self.handle.get_providers() != ["CPUExecutionProvider"]:
            return plain
        outputs = plain()
        session, process, binding = self.handle, self._process, self.handle.io_binding()
        for name, array in feed.items():
            binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        for name, array in zip(names, outputs, strict=True):
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        def run() -> list[NDArray[Any]]:
            # `plain` opens the model again after a fork, and words an error.
            with suppress(RuntimeError):
                if process == os.getpid():
                    session.run_with_iobinding(binding)
                    return outputs
            return plain()

        return run


def _onnx_port(port: Any) -> Port:
    element = str(port.type).removeprefix("tensor(").removesuffix(")")
    return Port(port.name, _ONNX_DTYPES.get(element, element), list(port.shape))


def _onnx_quantisation(content: bytes) -> dict[str, Quant]:
    """The scale and zero point of each tensor that a node quantises or dequantises as a whole."""
    onnx = require("onnx")
    graph = onnx.load_from_string(content).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    quants = {}
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        tensors = [constants.get(name) for name in node.input[1:] if name]
        if all(tensor is not None and np.prod(tensor.dims) == 1 and not tensor.external_data for tensor in tensors):
            scale, zero_point, *_ = *(onnx.numpy_helper.to_array(tensor).item() for tensor in tensors), 0
            quants[node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]] = scale, int(zero_point)
    return quants


class LiteRt(Engine):
    """An interpreter holds its tensors, so calls take turns."""

    def __init__(self, handle: Any, file: ModelFile | None, options: Mapping[str, Any]) -> None:
        super().__init__(handle, file, options)
        self._lock = ForkSafeLock()
        # A signature has the names that the model's author chose, such as output0 for PartitionedCall:0.
        names = {}
        if len(handle.get_signature_list()) == 1:
            runner = handle.get_signature_runner()
            named = runner.get_input_details() | runner.get_output_details()
            names = {details["index"]: name for name, details in named.items()}
            # While a runner lives, the interpreter refuses to run.
            del runner
        handle.allocate_tensors()
        sides = [
            {names.get(details["index"], details["name"]): details for details in side}
            for side in (handle.get_input_details(), handle.get_output_details())
        ]
        self.inputs, self.outputs = ([_litert_port(*each) for each in side.items()] for side in sides)
        self._input_index, self._output_index = ({name: side[name]["index"] for name in side} for side in sides)

    @staticmethod
    def _load(file: ModelFile, *, threads: int | None, providers: Providers | None) -> Any:
        from lanewise.system.threads import usable_cores

        if providers is not None:
            message = "providers are ONNX Runtime's; for a LiteRT delegate, pass an Interpreter that has it"
            raise InvalidRequest(message, field="providers")
        interpreter = require("ai_edge_litert.interpreter").Interpreter
        handle = interpreter(model_content=file.content, num_threads=threads or usable_cores())
        handle.allocate_tensors()
        return handle

    def _run(self, names: Sequence[str], feed: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        handle = self.handle
        with self._lock:
            for name, array in feed.items():
                if handle.tensor(self._input_index[name])().shape != array.shape:
                    handle.resize_tensor_input(self._input_index[name], array.shape)
                    handle.allocate_tensors()
            for name, array in feed.items():
                handle.set_tensor(self._input_index[name], array)
            handle.invoke()
            return [handle.get_tensor(self._output_index[name]) for name in names]


def _litert_port(name: str, details: Mapping[str, Any]) -> Port:
    scale, zero_point = details["quantization"]
    dtype = np.dtype(details["dtype"]).name
    shape = [side if side >= 0 else None for side in details["shape_signature"].tolist()]
    return Port(name, dtype, shape, (float(scale), int(zero_point)) if scale and dtype in _QUANTISED else None)


def engine_around(session: Any) -> Engine | None:
    """The engine of a caller's ONNX Runtime session or LiteRT interpreter; None for anything else."""
    if hasattr(session, "get_input_details"):
        return LiteRt(session, None, {})
    return OnnxRuntime.around(session) if hasattr(session, "get_inputs") else None


def open_engine(
    model: Any, *, threads: int | None = None, providers: Providers | None = None, card: int | None = None
) -> Engine:
    """`model` is a path, a hub name, a model file's bytes, or an open session or interpreter.

    Without `providers`, an ONNX file runs on the GPU `card`, if this build of ONNX Runtime can.
    """
    if threads is not None and (type(threads) is not int or threads < 1):
        raise InvalidRequest(f"threads must be an integer from 1 on, got {brief(threads)}", field="threads")
    options = {"threads": threads, "providers": providers}
    if isinstance(model, str | os.PathLike | bytes):
        file = ModelFile("the model's bytes", model) if isinstance(model, bytes) else locate(model)
        # A flatbuffer names its schema after its first offset.
        if file.content[4:8] == b"TFL3":
            return LiteRt.open(file, options)
        if providers is None and card is not None:
            options["providers"] = [(_CUDA_PROVIDER, {"device_id": card}), "CPUExecutionProvider"]
        return OnnxRuntime.open(file, options)
    if (engine := engine_around(model)) is None:
        message = f"model must be a path, a hub name, or an open session or interpreter, got {type(model).__name__}"
        raise InvalidRequest(message, field="model")
    for name, value in options.items():
        if value is not None:
            raise InvalidRequest(f"{name} is for a model's file; an open session has its own", field=name)
    return engine
