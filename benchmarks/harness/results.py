"""What a run records. `--json` saves exactly this, with every time in seconds."""

from typing import Literal

from msgspec import Struct

from benchmarks.harness.cases import Figure, Work


class Timing(Struct, kw_only=True):
    """One contestant. A percentile is None if there were too few samples to tell it."""

    median: float
    p90: float | None = None
    p99: float | None = None
    samples: int
    preparation: float | None = None
    first_call: float | None = None


class Floor(Struct, kw_only=True):
    """The time to move a case's bytes, and the rates in bytes a second that it comes from."""

    seconds: float
    read_rate: float
    write_rate: float
    copy_rate: float


class Result(Struct, kw_only=True, omit_defaults=True):
    id: str
    tier: str
    threads: int
    mode: str
    status: Literal["ok", "skipped", "failed"]
    reason: str = ""
    ours: Timing | None = None
    peers: dict[str, Timing] = {}
    absent: dict[str, str] = {}
    floor: Floor | None = None
    work: Work | None = None
    figures: list[Figure] = []

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=lambda name: self.peers[name].median, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the fastest peer we are."""
        if self.ours is None or self.fastest_peer is None:
            return None
        return self.peers[self.fastest_peer].median / self.ours.median


class Run(Struct, kw_only=True):
    command: str
    date: str
    hardware: str
    software: dict[str, str]
    results: list[Result]
