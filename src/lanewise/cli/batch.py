"""Work on many files: finding them, going on after one fails, and accounting for those that were passed over."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from lanewise.cli.destinations import is_own
from lanewise.cli.output import complain, describe, progress_bars
from lanewise.contract.errors import Error
from lanewise.media import images, video
from lanewise.system.files import is_hidden

ItemT = TypeVar("ItemT")

_HIDDEN = "hidden"
_OWN = "made by Lanewise"
_OUTPUTS = "the output folder"
_SEARCHED = "already searched"


class Input(NamedTuple):
    path: Path
    name: Path
    """Its path inside the folder that was given, or else its bare name."""
    is_expected: bool
    """Whether it was given by name, or is named like a picture. If so, it is an error that it is none."""


class Batch:
    """The files and folders of a command line. `outputs` are the folders that the command writes to, or None."""

    def __init__(self, paths: Sequence[Path], *outputs: Path | None, takes_video: bool) -> None:
        self.failures = 0
        self._outputs = {Path(os.path.realpath(folder)) for folder in outputs if folder}
        self._suffixes = images.SUFFIXES | video.SUFFIXES if takes_video else images.SUFFIXES
        self._wanted = "image or video" if takes_video else "image"
        self._passed_over: dict[str, list[Path]] = {}
        self._progress = progress_bars()
        self._groups = [(path, self._expand(path, is_alone=len(paths) == 1)) for path in paths]
        self.named = [each.path for path, inputs in self._groups for each in inputs if each.path == path]

    def run(self, work: Callable[[Input], None]) -> None:
        """`work` raises `NotAnImage` for content that is not for this command."""
        found = [(path, each) for path, inputs in self._groups for each in inputs]
        fruitful = set()
        with self._progress:
            for path, each in self.track(found, len(found), "files"):
                if self._attempt(work, each):
                    fruitful.add(path)
        for path, _ in self._groups:
            if path not in fruitful and os.path.isdir(path):
                self.fail(f"{path}: has no file that is an {self._wanted}")
        for reason, paths in self._passed_over.items():
            complain(f"passed over {len(paths)} ({reason}): {paths[0]}{', ...' * (len(paths) > 1)}")

    def track(self, items: Iterable[ItemT], count: int | None, title: str) -> Iterator[ItemT]:
        bar = self._progress.add_task(title, total=count, visible=count != 1)
        try:
            for item in items:
                yield item
                self._progress.advance(bar)
        finally:
            self._progress.remove_task(bar)

    def fail(self, message: str) -> None:
        self.failures += 1
        complain(message)

    def _attempt(self, work: Callable[[Input], None], source: Input) -> bool:
        """False if the file was passed over."""
        try:
            work(source)
        except (Error, OSError, MemoryError) as error:
            if isinstance(error, images.NotAnImage) and not source.is_expected:
                self._pass_over(source.path, f"not an {self._wanted}")
                return False
            message = describe(error)
            self.fail(message if message.startswith(f"{source.path}:") else f"{source.path}: {message}")
        return True

    def _pass_over(self, path: Path, reason: str) -> None:
        self._passed_over.setdefault(reason, []).append(path)

    def _expand(self, path: Path, is_alone: bool) -> list[Input]:
        if os.path.isdir(path):
            files = sorted(self._search(path), key=lambda file: (file.parent.parts, file.name))
            return [Input(file, file.relative_to(path), file.suffix.lower() in self._suffixes) for file in files]
        # When `*.jpg --draw .` is run again, the shell lists the first run's drawings too.
        if not is_alone and Path(os.path.realpath(path.parent)) in self._outputs and is_own(path):
            self._pass_over(path, _OWN)
            return []
        return [Input(path, Path(path.name), is_expected=True)]

    def _search(self, root: Path) -> Iterator[Path]:
        """The files under `root`. Links are followed last, so a folder goes by its own name if it has one there."""
        real_root = Path(os.path.realpath(root))
        # A link that leads up from the root is a loop too.
        searched = set(real_root.parents)
        waiting = deque([root])
        while waiting:
            folder = waiting.popleft()
            real = Path(os.path.realpath(folder))
            if real in searched or (real in self._outputs and real != real_root):
                self._pass_over(folder, _SEARCHED if real in searched else _OUTPUTS)
                continue
            searched.add(real)
            for entry in self._entries(folder):
                path = folder / entry.name
                try:
                    if is_hidden(entry):
                        self._pass_over(path, _HIDDEN)
                    elif entry.is_dir():
                        (waiting.append if entry.is_symlink() else waiting.appendleft)(path)
                    elif not entry.is_file():
                        entry.stat()  # Raises for a link to nothing, which may be a disk that is not mounted.
                        self._pass_over(path, f"not an {self._wanted}")
                    elif is_own(path):
                        self._pass_over(path, _OWN)
                    else:
                        yield path
                except OSError as error:
                    self.fail(describe(error))

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            self.fail(describe(error))
            return []
