"""ISA versions, GPU targets, and on which of them something is available."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

Version = tuple[int, int]

_LAST_MINOR = {1: 5, 2: 3, 3: 2, 4: 3, 5: 1, 6: 5, 7: 8, 8: 8, 9: 5}
VERSIONS: tuple[Version, ...] = tuple(
    (major, minor) for major, last in _LAST_MINOR.items() for minor in range(last + 1)
)
LATEST_VERSION = VERSIONS[-1]


def version_text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def parse_version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


@dataclass(frozen=True)
class Target:
    """A name that `.target` takes. `version` is the ISA version that introduced it."""

    name: str
    number: int
    suffix: str  # "", "f" (adds the features of its family) or "a" (adds those of this one architecture too)
    version: Version

    @property
    def family(self) -> int:
        return self.number // 10


_INTRODUCED = {
    "1.0": "10 11",
    "1.2": "12 13",
    "2.0": "20 21",
    "3.0": "30",
    "3.1": "35",
    "4.0": "32 50",
    "4.1": "37 52",
    "4.2": "53",
    "5.0": "60 61 62",
    "6.0": "70",
    "6.1": "72",
    "6.3": "75",
    "7.0": "80",
    "7.1": "86",
    "7.4": "87",
    "7.8": "89 90",
    "8.0": "90a",
    "8.6": "100 100a 101 101a",
    "8.7": "120 120a",
    "8.8": "100f 101f 103 103f 103a 120f 121 121f 121a",
    "9.0": "88 110 110f 110a",
    "9.4": "107 107f 107a",
}

# ISA 9.0 renamed sm_101 to sm_110; both names have the same features.
_RENAMED = {101: 110}


def _targets() -> dict[str, Target]:
    found = []
    for version, names in _INTRODUCED.items():
        for name in names.split():
            digits = name.rstrip("af")
            number = _RENAMED.get(int(digits), int(digits))
            found.append(Target(f"sm_{name}", number, name[len(digits) :], parse_version(version)))
    found.sort(key=lambda target: (target.number, ("", "f", "a").index(target.suffix), "101" in target.name))
    return {target.name: target for target in found}


TARGETS: Mapping[str, Target] = _targets()
"""Every target by name, least first."""


def _provides(target: Target, asked: Target) -> bool:
    if asked.suffix == "a":
        return target.suffix == "a" and target.number == asked.number
    if asked.suffix == "f":
        return target.suffix != "" and target.family == asked.family and target.number >= asked.number
    return target.number >= asked.number


@dataclass(frozen=True, eq=False)
class Availability:
    """The targets that have a feature, each with the least ISA version in which the feature exists there."""

    since: Mapping[str, Version]
    withdrawn: tuple[Version, int] | None = None  # gone from this version on, for this target number and above

    @property
    def version(self) -> Version:
        """The least ISA version, on the most favourable target."""
        return min(self.since.values())

    @property
    def targets(self) -> tuple[str, ...]:
        """Every target that has it, least first."""
        return tuple(self.since)

    def version_for(self, target: str) -> Version | None:
        """The least `.version` of a module that uses it on this target, or None if the target lacks it."""
        return max(self.since[target], TARGETS[target].version) if target in self.since else None

    def obstacle(self, target: str, version: Version = LATEST_VERSION) -> str | None:
        """Why a module with this header cannot use it, as the rest of a sentence; None if it can."""
        if self.withdrawn and version >= self.withdrawn[0] and TARGETS[target].number >= self.withdrawn[1]:
            return f"was withdrawn in PTX ISA {version_text(self.withdrawn[0])} for sm_{self.withdrawn[1]} and above"
        if target not in self.since:
            return f"needs {self.describe_targets()}, but the target is {target}"
        if version < self.since[target]:
            return f"needs PTX ISA {version_text(self.since[target])}, but the version is {version_text(version)}"
        return None

    def describe_targets(self) -> str:
        """The shortest list that implies the rest, such as "sm_90 or above" or "sm_100f or sm_110f"."""
        roots: list[Target] = []
        for name in self.since:
            if not any(_provides(TARGETS[name], root) for root in roots):
                roots.append(TARGETS[name])
        return " or ".join(root.name if root.suffix else f"{root.name} or above" for root in roots)


@cache
def availability(*needs: str) -> Availability:
    """Where all of these needs are met.

    A need is a version and the targets of which any will do: "7.8 sm_90" (or above), "8.6 sm_100f sm_110f" (the `f`
    and `a` targets of those families, from that member up), "8.0 sm_90a" (that one alone). Either part may be left
    out. A semicolon separates alternatives: "7.8 sm_90; 8.1 sm_89". "until 6.4 sm_70" is a withdrawal.
    """
    since = dict.fromkeys(TARGETS, (1, 0))
    withdrawn = None
    for need in needs:
        if need.startswith("until "):
            _, version, name = need.split()
            withdrawn = (parse_version(version), TARGETS[name].number)
        else:
            met = _meeting(need)
            since = {name: max(version, met[name]) for name, version in since.items() if name in met}
    if withdrawn:
        since = {
            name: version
            for name, version in since.items()
            if TARGETS[name].number < withdrawn[1] or max(version, TARGETS[name].version) < withdrawn[0]
        }
    return Availability(since, withdrawn)


@cache
def _meeting(need: str) -> dict[str, Version]:
    met: dict[str, Version] = {}
    for alternative in need.split(";"):
        words = alternative.split()
        version = parse_version(words.pop(0)) if words and words[0][0].isdigit() else (1, 0)
        for target in TARGETS.values():
            if not words or any(_provides(target, TARGETS[word]) for word in words):
                met[target.name] = min(version, met.get(target.name, version))
    return met
