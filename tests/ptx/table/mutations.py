"""Spellings one edit away from legal ones, each with our verdict and that of ptxas."""

import dataclasses
import random

from lanewise.ptx import table
from lanewise.ptx.table.resolver import lookup
from lanewise.ptx.table.types import TYPE_NAMES
from tests.ptx.table import judge, samples


@dataclasses.dataclass(frozen=True)
class Mutant:
    spelling: str
    statement: str
    target: str
    legal: bool  # our verdict


def mutants(count, seed):
    """Every family gets the same share. The new word is one of its own opcode's, or sometimes any other's."""
    random_ = random.Random(seed)
    pools = [[form for form in forms if not form.availability.withdrawn] for forms in samples.pools().values()]
    vocabulary = {
        opcode: sorted({value for member in members for row in member.rows for s in row.slots for value in s.values})
        for opcode, members in table.opcodes().items()
    }
    vocabularies = [words for words in vocabulary.values() if words]
    found = {}
    while len(found) < count:
        form = random_.choice(random_.choice(pools))
        own = vocabulary[form.opcode]
        word = random_.choice(own if own and random_.random() < 0.7 else random_.choice(vocabularies))
        spelling, retyped = _edit(form, word, random_)
        if spelling != form.spelling:
            found.setdefault(spelling, _mutant(form, spelling, retyped))
    return list(found.values())


def _edit(form, word, random_):
    """Inserts, replaces, drops or moves one modifier. Also says which type became which."""
    words = form.spelling.split(".")
    place = random_.randrange(1, len(words) + 1)
    edit = random_.choice(["insert", "replace", "replace", "drop", "move"]) if place < len(words) else "insert"
    old = None if edit == "insert" else words.pop(place)
    if edit in ("insert", "replace"):
        words.insert(place, word)
    elif edit == "move":
        words.insert(random_.randrange(1, len(words) + 1), old)
    return ".".join(words), {old: word} if edit == "replace" and word in TYPE_NAMES else {}


def _mutant(form, spelling, retyped):
    # Operands that fit the new spelling, so that ptxas does not refuse it for their sake alone.
    forms = [each for each in lookup(spelling) if not each.availability.withdrawn and samples.writable(each)]
    if forms:
        return Mutant(spelling, judge.write(forms[0], spelling), samples.broad_target(forms[0]), True)
    operands = tuple(_retype(operand, retyped) for operand in form.operands)
    return Mutant(
        spelling, judge.write(dataclasses.replace(form, operands=operands), spelling), samples.broad_target(form), False
    )


def _retype(operand, retyped):
    new = retyped.get(operand.type, operand.type)
    return dataclasses.replace(operand, type=new) if table.register_type(new) in judge.REGISTER_TYPES else operand


def disagreements(all_mutants):
    """Each mutant on which ptxas differs, with what it says."""
    found = []
    for target in sorted({mutant.target for mutant in all_mutants}):
        group = [mutant for mutant in all_mutants if mutant.target == target]
        verdicts = judge.complaints([mutant.statement for mutant in group], target, table.LATEST_VERSION)
        found += [(mutant, said) for mutant, said in zip(group, verdicts, strict=True) if mutant.legal == bool(said)]
    return found
