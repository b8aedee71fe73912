"""Holds the written operands of an instruction against those of its form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lanewise.ptx import table
from lanewise.ptx.checker.scope import Declaration, Problem, Scope
from lanewise.ptx.table import Kind, Role
from lanewise.ptx.table.types import TYPE_NAMES
from lanewise.ptx.text import tree

_COMPONENTS = {letter: index for letters in ("xyzw", "rgba") for index, letter in enumerate(letters)}
_REGISTER_BITS = {name: 8 * size for name, size in tree.TYPE_BYTES.items()}


@dataclass(frozen=True)
class Context:
    scope: Scope
    target: str
    version: table.Version
    has_short_pointers: bool = True
    """Whether a generic or global address may be narrower than 64 bits."""
    function: tree.Function | None = None


def shape(written: tree.Operand, scope: Scope) -> str:
    """The operand's shape, as `table.select` takes it."""
    match written:
        case tree.Vector(items):
            return f"{{{len(items)}}}"
        case tree.Address(extras=extras):
            return f"[{len(extras) + 1}]" if extras else "[]"
        case tree.Pair():
            return "x|x"
        case tree.Arguments():
            return "()"
        case tree.Not():
            return "pred"
        case tree.Name(name, "") if name != "_":
            found = scope.find(name)
            if isinstance(found, table.SpecialRegister):
                return f"{{{found.count}}}" if found.count else "x"
            if isinstance(found, tree.Variable) and found.space == "reg":
                return f"{{{found.vector}}}" if found.vector > 1 else "pred" if found.type == "pred" else "x"
    return "x"


def names_in(written: tree.Operand) -> Iterator[tree.Name]:
    match written:
        case tree.Name(name) if name != "_":
            yield written
        case tree.Not(inner) | tree.Negated(inner) | tree.Offset(inner):
            yield inner
        case tree.Element(array, index):
            yield from filter(None, (array, index))
        case tree.Address(base, extras=extras):
            yield from (name for part in (base, *extras) if part for name in names_in(part))
        case tree.Vector(items) | tree.Arguments(items):
            yield from (name for item in items for name in names_in(item))
        case tree.Pair(first, second):
            yield from (*names_in(first), *names_in(second))


def check_operand(wanted: table.Operand, written: tree.Operand, context: Context) -> None:
    """Raises a `Problem` unless the operand, whose shape is already known to fit, is of the kind and type wanted."""
    match wanted.kind, written:
        case Kind.PAIR, tree.Pair(first, second):
            if first == second == tree.Name("_"):
                raise Problem("only one of the two results may be the sink `_`")
            check_operand(wanted.parts[0], first, context)
            check_operand(wanted.parts[1], second, context)
        case Kind.BRACKET, tree.Address(base, offset, extras):
            for part, item in zip(wanted.parts, (base or tree.Integer(offset), *extras), strict=True):
                check_operand(part, tree.Address(base, offset) if part.kind is Kind.ADDRESS else item, context)
        case Kind.ADDRESS, tree.Address(base) | tree.Element(base):
            _check_address(wanted, base, context)
        case Kind.SINK, _:
            if written != tree.Name("_"):
                raise Problem("this form has no result, so its place takes the sink `_`")
        case Kind.CONSTANT, _:
            if not isinstance(written, tree.Integer):
                raise Problem(f"`{wanted.name}` must be an integer constant{_choices(wanted.values, ', ')}")
            _check_range(wanted, written.value)
        case Kind.VALUE, _:
            _check_group(wanted, written, context)


def _check_address(wanted: table.Operand, base: tree.Name | None, context: Context) -> None:
    if base is None:
        if wanted.space != "local":
            raise Problem("only .local memory can be addressed by a constant alone")
        return
    found = context.scope.find(base.name)
    if not isinstance(found, tree.Variable):
        raise Problem(f"`{base.name}` is {_describe(found)}, but an address is a register or a variable")
    if found.space == "reg" and (found.type[0] not in "bus" or found.type == "b128"):
        raise Problem(f"`{base.name}` is a .{found.type} register, but an address is an integer")
    if found.space == "reg" and wanted.space == "tmem" and _REGISTER_BITS[found.type] != 32:
        raise Problem(f"`{base.name}` is a .{found.type} register, but an address in tensor memory has 32 bits")
    check_space(base, wanted.space, context.scope)


def check_space(name: tree.Name, space: str, scope: Scope) -> None:
    """Raises a `Problem` if the name is that of a variable in another state space."""
    found = scope.find(name.name)
    if isinstance(found, tree.Variable) and space != "generic" and found.space not in ("reg", space.partition("::")[0]):
        raise Problem(f"`{name.name}` is in .{found.space} memory, but the instruction addresses .{space}")


def _check_group(wanted: table.Operand, written: tree.Operand, context: Context) -> None:
    found_shape = shape(written, context.scope)
    count = int(found_shape[1:-1]) if found_shape.startswith("{") else 1
    if count != (wanted.count or 1):
        raise Problem(f"`{wanted.name}` takes {wanted.count or 1} values, not {count}")
    if not isinstance(written, tree.Vector):
        _check_value(wanted, written, context)
        return
    if wanted.role is not Role.IN and all(item == tree.Name("_") for item in written.items):
        raise Problem(f"`{wanted.name}` needs at least one register beside its sinks")
    for item in written.items:
        if shape(item, context.scope) not in ("x", "pred") or isinstance(item, tree.Offset):
            raise Problem(f"the members of `{wanted.name}` must be scalar registers or constants")
        _check_value(_as_member(wanted, item), item, context)
    _check_members_agree(wanted, written.items, context.scope)


def _check_members_agree(wanted: table.Operand, members: Sequence[tree.Operand], scope: Scope) -> None:
    """The registers of a group have one size, and are not integers beside floats. Untyped ones go with either."""
    found = (scope.find(each.name) for each in members if isinstance(each, tree.Name) and each.name != "_")
    types = {each.type for each in found if isinstance(each, tree.Variable | table.SpecialRegister)}
    kinds = {name[0] for name in types} | {"u" for each in members if isinstance(each, tree.Integer)}
    if len({_REGISTER_BITS[name] for name in types}) > 1 or ("f" in kinds and kinds & {"u", "s"}):
        raise Problem(f"the members of `{wanted.name}` must have one size, and be all integers or all floats")


def _as_member(wanted: table.Operand, item: tree.Operand) -> table.Operand:
    """Inside braces ptxas allows sinks and special registers, and holds a register only to its size."""
    member = replace(wanted, special=True, sink=wanted.sink or wanted.role is Role.OUT)
    if wanted.type in ("f16", "f32", "f64") and not isinstance(item, tree.Float):
        return replace(member, type=f"b{table.bits(wanted.type)}")
    return member


def _check_value(wanted: table.Operand, written: tree.Operand, context: Context) -> None:
    match written:
        case tree.Name("_"):
            if not wanted.sink:
                raise Problem(f"`{wanted.name}` cannot be the sink `_`")
        case tree.Name():
            _check_name(wanted, written, context)
        case _ if wanted.role is not Role.IN:
            raise Problem(f"the result `{wanted.name}` must be a register")
        case tree.Integer() | tree.Float():
            _check_constant(wanted, written)
        case tree.Not(name) if wanted.type == "pred":
            _check_name(wanted, name, context)
        case tree.Offset(name) | tree.Element(name) if wanted.type[0] in "bus" and not wanted.register:
            _check_name(replace(wanted, symbol=True), name, context)
        case _:
            raise Problem(f"`{wanted.name}` must be a .{wanted.type} register or constant")


def _check_name(wanted: table.Operand, name: tree.Name, context: Context) -> None:
    text = ".".join(filter(None, (name.name, name.part)))
    found = context.scope.find(name.name)
    if isinstance(found, table.SpecialRegister):
        _check_special(wanted, text, context)
    elif isinstance(found, tree.Variable) and found.space == "reg":
        _check_part(wanted, name, found)
        if not holds(found.type, wanted.type, wider=wanted.wider):
            raise Problem(f"`{text}` is a .{found.type} register, but `{wanted.name}` is .{wanted.type}")
    elif not wanted.symbol or not isinstance(found, tree.Variable | tree.Function | tree.Label):
        raise Problem(f"`{text}` is {_describe(found)}, but `{wanted.name}` must be a .{wanted.type} register")


def _check_part(wanted: table.Operand, name: tree.Name, register: tree.Variable) -> None:
    if not name.part or re.fullmatch(wanted.selector, name.part):
        return
    if wanted.selector and register.vector == 1:
        raise Problem(f"`{wanted.name}` takes a selector that matches `.{wanted.selector}`, not `.{name.part}`")
    if register.vector == 1 or _COMPONENTS.get(name.part, register.vector) >= register.vector:
        raise Problem(f"`{name.name}` has no component `.{name.part}`")


def _check_special(wanted: table.Operand, text: str, context: Context) -> None:
    special = table.special_register(text)
    if special is None:
        raise Problem(f"there is no special register `{text}`")
    if wanted.role is not Role.IN:
        raise Problem(f"`{text}` is read-only")
    if not wanted.special:
        raise Problem(f"`{text}` is a special register, which only `mov` and `cvt` can read")
    if obstacle := special.availability.obstacle(context.target, context.version):
        raise Problem(f"`{text}` {obstacle}")
    # Early versions of the ISA made the grid's registers narrower, and code may still read their low bits.
    if not holds(special.type, wanted.type, wider=wanted.wider or special.was_narrower):
        raise Problem(f"`{text}` is .{special.type}, but `{wanted.name}` is .{wanted.type}")


def holds(register: str, wanted: str, *, wider: bool = False) -> bool:
    """Whether a register of this type may stand for an operand of the wanted type (ISA section 9.4)."""
    if "pred" in (register, wanted):
        return register == wanted
    if register == wanted:
        return True
    if register not in _REGISTER_BITS or wanted not in TYPE_NAMES:
        # A parameter may have a type that no register has, such as a texture's.
        return False
    size, wanted_size = _REGISTER_BITS[register], table.bits(wanted)
    if size < wanted_size or (size > wanted_size and not wider):
        return False
    if table.register_type(wanted) != wanted:
        return register == table.register_type(wanted)
    return "b" in (register[0], wanted[0]) or (register[0] in "us" and wanted[0] in "us")


def _check_constant(wanted: table.Operand, written: tree.Integer | tree.Float) -> None:
    if wanted.register:
        raise Problem(f"`{wanted.name}` must be a register")
    if isinstance(written, tree.Float):
        if wanted.type not in ("f32", "f64", f"b{written.width}"):
            raise Problem(
                f"`{wanted.name}` is .{wanted.type}, which takes no {written.width}-bit floating-point constant"
            )
    elif wanted.type[0] == "f":
        raise Problem(f"`{wanted.name}` is .{wanted.type}, so its constant must be floating-point, such as 1.0")
    else:
        _check_range(wanted, written.value)


def _check_range(wanted: table.Operand, value: int) -> None:
    if wanted.values is not None and value not in wanted.values and value % 2**32 not in wanted.values:
        raise Problem(f"`{wanted.name}` must be {_choices(wanted.values)}, not {value}")


def _choices(values: Sequence[int] | None, lead: str = "") -> str:
    return "" if values is None else lead + table.values_text(values)


def _describe(found: Declaration) -> str:
    if isinstance(found, tree.Variable):
        return f"a .{found.space} variable"
    if isinstance(found, table.SpecialRegister):
        return "a special register"
    return "a function" if isinstance(found, tree.Function) else "a label"
