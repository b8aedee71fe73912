"""Host callbacks: Python functions with a declared contract, run as jobs on service threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import Error, ExecutionFailed
from lanewise.contract.params import Params
from lanewise.contract.plan import Plan
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.runtime.scheduler import Scheduler
from lanewise.runtime.work import Work

HostFunction = Callable[[list[NDArray[Any]], list[NDArray[Any]]], object]


class _Name(Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "callback"

    name: str


class _Contract(Request[_Name]):
    """The request of a callback. No operation stands behind it."""

    def __init__(self, inputs: Iterable[TensorSpec], outputs: Iterable[TensorSpec], params: _Name) -> None:
        self._params = params
        self._inputs, self._outputs = self._specs(inputs, "inputs"), self._specs(outputs, "outputs")

    @property
    def operation(self) -> str:
        return self._params.name


def plan_callback(name: str, inputs: Iterable[TensorSpec], outputs: Iterable[TensorSpec]) -> Plan[None]:
    """The binding rules of a callback, which are those of a kernel with the same ports."""
    contract = _Contract(inputs, outputs, _Name(name=name))
    return Plan(
        contract,
        inputs=[f"inputs[{k}]" for k in range(len(contract.inputs))],
        outputs=[f"outputs[{k}]" for k in range(len(contract.outputs))],
        facts=None,
    )


class CallbackLane:
    """Keeps one thread more than the jobs that `run` is now running, so a slow one holds up no other."""

    def __init__(self, scheduler: Scheduler, name: str, run: Callable[[Work], Error | None]) -> None:
        self._scheduler, self._name, self._run = scheduler, name, run
        scheduler.open_lane(self._start)

    def _start(self, lane: int) -> None:
        self.number = lane
        self._lock, self._idle = threading.Lock(), 0
        self._add_thread()

    def _add_thread(self) -> None:
        self._scheduler.start_service(self._name, self._serve)
        self._idle += 1

    def _serve(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        if not (taken := self._scheduler.take(self.number)):
            return False
        job, work = taken
        # While the interpreter exits no thread can start, and the callbacks take turns.
        with self._lock, suppress(RuntimeError):
            self._idle -= 1
            if not self._idle:
                self._add_thread()
        self._scheduler.hosted[threading.get_ident()] = job
        error = self._run(work)
        self._scheduler.hosted.pop(threading.get_ident(), None)
        with self._lock:
            self._idle += 1
        self._scheduler.finish(job, error)
        return True


def call_back(work: Work) -> Error | None:
    ((task, arrays),) = work.steps
    views, split = [array.view() for array in arrays], len(task.plan.request.inputs)
    for view in views[:split]:
        view.flags.writeable = False
    try:
        returned = task.payload(views[:split], views[split:])
    except BaseException as cause:
        error = ExecutionFailed(f"raised {type(cause).__name__}: {_text_of(cause)}", operation=work.name)
        error.__cause__ = cause
        return error
    if views[split:] and _holds_other_arrays(returned, views[split:]):
        message = "returned an array, which is lost; write it into its output, as in outputs[0][...] = result"
        return ExecutionFailed(message, operation=work.name, field="outputs")
    return None


def _holds_other_arrays(returned: object, outputs: list[NDArray[Any]]) -> bool:
    """Returning an output is harmless: `lambda inputs, outputs: np.exp(inputs[0], out=outputs[0])` does."""
    items = returned if isinstance(returned, list | tuple) else [returned]
    arrays = [item for item in items if isinstance(item, np.ndarray) and item.size]
    return bool(arrays) and not any(np.may_share_memory(array, output) for array in arrays for output in outputs)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"
