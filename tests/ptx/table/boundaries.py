"""Where a form begins to be legal: the module headers on each side of that edge, and ptxas's view of them."""

import collections
import functools

from lanewise.ptx import table
from tests.ptx.table import judge

TARGETS = list(table.TARGETS)


@functools.cache
def edges(availability):
    """The least target and the one that has the form earliest, each at its least version and the one before.

    Also the target below the least.
    """
    least = availability.targets[0]
    found = []
    for target in dict.fromkeys((least, min(availability.targets, key=availability.version_for))):
        version = availability.version_for(target)
        found.append((target, version))
        if version > table.TARGETS[target].version:
            found.append((target, table.VERSIONS[table.VERSIONS.index(version) - 1]))
    if least != TARGETS[0]:
        found.append((TARGETS[TARGETS.index(least) - 1], table.LATEST_VERSION))
    return found


@functools.cache
def every_target(availability):
    """Each target at the latest version and, if it has the form, at the least version and the one before."""
    found = {(target, table.LATEST_VERSION) for target in TARGETS}
    for target in availability.targets:
        index = table.VERSIONS.index(availability.version_for(target))
        found |= {(target, each) for each in table.VERSIONS[max(index - 1, 0) : index + 1]}
    return sorted((target, version) for target, version in found if version >= table.TARGETS[target].version)


def disagreements(forms, headers):
    """Each form, target and version on which ptxas differs from the table, with what it says."""
    groups = collections.defaultdict(list)
    for form in forms:
        statement = judge.write(form)
        for header in headers(form.availability):
            groups[header].append((form, statement))
    found = []
    for (target, version), group in groups.items():
        verdicts = judge.complaints([statement for _, statement in group], target, version)
        for (form, _), said in zip(group, verdicts, strict=True):
            if form.supports(target, version) == bool(said):
                found.append((form, target, version, said))
    return found
