"""Work on many files: finding them, naming their outputs, and going on after one fails."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from lanewise.cli.output import complain, describe, progress_bars
from lanewise.contract.errors import Error, InvalidRequest

ItemT = TypeVar("ItemT")


class Input(NamedTuple):
    path: Path
    name: Path
    """Its path inside the folder that was given, or else its bare name."""


class Batch:
    """The files and folders of a command line. Outputs go to `folder`."""

    def __init__(self, paths: Sequence[Path], suffixes: Collection[str], folder: Path | None) -> None:
        self.failures = 0
        self._folder, self._suffixes = folder, suffixes
        if folder is not None and not folder.is_dir():
            if folder.exists():
                raise InvalidRequest(f"{folder}: is a file, but the outputs need a folder")
            if folder.suffix.lower() in {*suffixes, ".npy"}:
                raise InvalidRequest(f"{folder}: is named like a file, but the outputs need a folder, such as out/")
        self.inputs = [found for path in paths for found in self._expand(path)]
        self._taken = {key for each in self.inputs for key in _identities(each.path)}
        self._progress = progress_bars()

    def run(self, work: Callable[[Input], None]) -> None:
        with self._progress:
            for each in self.track(self.inputs, len(self.inputs), "files"):
                try:
                    work(each)
                except BrokenPipeError:
                    raise
                except (Error, OSError) as error:
                    message = describe(error)
                    self._fail(message if message.startswith(f"{each.path}:") else f"{each.path}: {message}")

    def track(self, items: Iterable[ItemT], count: int | None, title: str) -> Iterator[ItemT]:
        bar = self._progress.add_task(title, total=count, visible=count != 1)
        try:
            for item in items:
                yield item
                self._progress.advance(bar)
        finally:
            self._progress.remove_task(bar)

    def destination(self, source: Input, ending: str) -> Path:
        """A path for an output that is neither an input nor another output of this command."""
        assert self._folder is not None
        parent = self._folder / source.name.parent
        parent.mkdir(parents=True, exist_ok=True)
        stems = itertools.chain([source.name.stem], (f"{source.name.stem}-{n}" for n in itertools.count(2)))
        path = next(path for stem in stems if self._taken.isdisjoint(_identities(path := parent / f"{stem}{ending}")))
        self._taken |= _identities(path)
        return path

    def _fail(self, message: str) -> None:
        self.failures += 1
        complain(message)

    def _expand(self, path: Path) -> list[Input]:
        if not path.is_dir():
            return [Input(path, Path(path.name))]
        found, outputs = [], self._folder and self._folder.resolve()
        for parent, folders, names in os.walk(path, onerror=lambda error: self._fail(describe(error))):
            folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name).resolve() != outputs)
            files = (Path(parent, name) for name in sorted(names) if name[0] != ".")
            found += [Input(file, file.relative_to(path)) for file in files if file.suffix.lower() in self._suffixes]
        if not found:
            self._fail(f"{path}: has no file that ends in {', '.join(sorted(self._suffixes))}")
        return found


def _identities(path: Path) -> set[object]:
    """Two paths that share one of these may be the same file: through a link, or where case does not count."""
    identities: set[object] = {os.path.realpath(path).casefold()}
    with suppress(OSError):
        status = path.stat()
        identities.add((status.st_dev, status.st_ino))
    return identities
