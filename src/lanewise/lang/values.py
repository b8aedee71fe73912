"""`Value`: a traced number or vector, and its operators."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.types import Type, boolean

Operand: TypeAlias = "Value | int | float"

_CLOSED = (
    "this value was made inside a traced block that has ended, so it may never have been computed; "
    "create `result = lang.var(...)` before the block and assign `result.value` inside it"
)


class Traced:
    """Anything that exists only when the kernel runs."""

    __slots__ = ("_name", "_scope", "type")
    # NumPy scalars then leave `np.float32(2) * value` to us.
    __array_ufunc__ = None

    def __init__(self, type: Any, name: str, scope: trace.Scope | None = None) -> None:
        self.type = type
        self._name = name
        self._scope = scope

    @property
    def ir(self) -> str:
        """How the function being traced refers to this value."""
        scope = self._scope
        if scope is None:
            return self._name
        if not scope.is_open:
            raise KernelError(_CLOSED)
        function = trace.current_function()
        return self._name if scope.function is function else function.capture(self)

    @property
    def typed(self) -> str:
        return f"{self.type.ir} {self.ir}"

    def __bool__(self) -> NoReturn:
        raise KernelError(
            "a traced value has no truth while tracing; use `with lang.when(condition):` for `if`, "
            "`&`, `|` and `~` for `and`, `or` and `not`, and lang.select, lang.minimum or lang.maximum to choose"
        )

    def __index__(self) -> NoReturn:
        raise KernelError("a traced value is not known while tracing; use `with lang.loop(count) as i:` for `range`")

    def __float__(self) -> NoReturn:
        raise KernelError("a traced value is not known while tracing; use lang's mathematics, or `.to(lang.f32)`")

    def __repr__(self) -> str:
        return f"<{self.type} {self._name}>"


def assign(instruction: str) -> tuple[str, trace.Scope]:
    """Emit an instruction that has a result. Returns the result's name and scope."""
    function = trace.current_function()
    name = function.fresh("%v")
    function.lines.append(f"  {name} = {instruction}")
    return name, function.scopes[-1]


def define(type: Type, instruction: str) -> Value:
    return Value(type, *assign(instruction))


class Value(Traced):
    """A scalar or a vector. Operands must have one element type; numbers and scalars spread over lanes.

    Integers wrap. `//` and `%` round down, as in Python. A run-time shift count is taken modulo the width.
    An integer division by zero, or of the least integer by -1, may end the process.
    """

    __slots__ = ("literal",)

    def __init__(self, type: Type, name: str, scope: trace.Scope | None = None, literal: Any = None) -> None:
        super().__init__(type, name, scope)
        self.literal = literal
        """The Python number in every lane, if that is known while tracing."""

    @property
    def lanes(self) -> int:
        """The number of lanes, or 0 for a scalar."""
        return int(self.type.lanes)

    def to(self, element: Type) -> Value:
        """Convert each lane. Floats round to nearest even; float to integer truncates and saturates, NaN to 0."""
        from lanewise.lang.conversions import convert

        return convert(self, element)

    def view(self, type: Type) -> Value:
        """The same bits as another type. Given an element type of another width, the number of lanes changes."""
        from lanewise.lang.conversions import reinterpret

        return reinterpret(self, type)

    def __getitem__(self, lane: int | slice | Value) -> Value:
        from lanewise.lang.shuffles import extract

        return extract(self, lane)

    def __iter__(self) -> Iterator[Value]:
        return (self[lane] for lane in range(self.lanes or 1))

    def __add__(self, other: Operand) -> Value:
        return _arithmetic("+", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _arithmetic("+", other, self)

    def __sub__(self, other: Operand) -> Value:
        return _arithmetic("-", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _arithmetic("-", other, self)

    def __mul__(self, other: Operand) -> Value:
        return _arithmetic("*", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _arithmetic("*", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return _arithmetic("/", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _arithmetic("/", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return _floor_divide(other, self)

    def __mod__(self, other: Operand) -> Value:
        return self - _floor_divide(self, other) * other

    def __rmod__(self, other: Operand) -> Value:
        return other - _floor_divide(other, self) * self

    def __and__(self, other: Operand) -> Value:
        return _bitwise("&", self, other)

    def __or__(self, other: Operand) -> Value:
        return _bitwise("|", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _bitwise("^", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, other: Operand) -> Value:
        return _shift("<<", self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return _shift("<<", other, self)

    def __rshift__(self, other: Operand) -> Value:
        return _shift(">>", self, other)

    def __rrshift__(self, other: Operand) -> Value:
        return _shift(">>", other, self)

    def __neg__(self) -> Value:
        return define(self.type, f"fneg {self.typed}") if self.type.kind == "float" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.type.kind == "bool" else -1)

    def __abs__(self) -> Value:
        from lanewise.lang.arithmetic import absolute

        return absolute(self)

    def __lt__(self, other: Operand) -> Value:
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _compare("gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _compare("ge", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("ne", self, other)

    __hash__ = Traced.__hash__


def constant(type: Type, number: Any) -> Value:
    """`number` in every lane, or a sequence with one number for each lane."""
    element = type.element
    if isinstance(number, numbers.Number):
        text = _literal(element, number)
        return Value(type, f"splat ({element.ir} {text})" if type.lanes else text, literal=number)
    if not hasattr(number, "__len__") or isinstance(number, str):
        hint = "; read a variable with `.value`" if hasattr(number.__class__, "value") else ""
        raise KernelError(f"expected {type} or a number, got {number!r}{hint}")
    if len(number) != type.lanes:
        raise KernelError(f"{type} cannot be made of {len(number)} numbers")
    scalar = element.ir
    return Value(type, f"<{', '.join(f'{scalar} {_literal(element, item)}' for item in number)}>")


def _literal(element: Type, number: Any) -> str:
    if element.kind == "float" and isinstance(number, numbers.Real):
        rounded = float(number)
        if element.bits == 32:
            try:
                (rounded,) = struct.unpack("f", struct.pack("f", rounded))
            except OverflowError:
                rounded = math.copysign(math.inf, rounded)
        return f"0x{struct.pack('>d', rounded).hex()}"
    if element.kind == "narrow_float" or not isinstance(number, numbers.Integral):
        raise KernelError(f"{number!r} is not a literal of {element}; convert one side with `.to(...)`")
    least, greatest = element.limits
    if not least <= int(number) <= greatest:
        raise KernelError(f"{number} does not fit {element}, which holds {least} to {greatest}")
    return str(int(number))


def spread(scalar: Value, lanes: int) -> Value:
    """A scalar in every lane."""
    vector = scalar.type.x(lanes)
    if scalar.literal is not None:
        return constant(vector, scalar.literal)
    first = define(vector, f"insertelement {vector.ir} poison, {scalar.typed}, i64 0")
    return define(vector, f"shufflevector {first.typed}, {vector.ir} poison, <{lanes} x i32> zeroinitializer")


def coerce(operand: Any, type: Any) -> Any:
    """`operand` as `type`, where that changes no value: from a number, or from a scalar of the element type."""
    if not isinstance(operand, Traced):
        if isinstance(type, Type):
            return constant(type, operand)
        raise KernelError(f"expected {type}, got {operand!r}")
    if operand.type == type:
        return operand
    if isinstance(operand, Value) and type.lanes and operand.type == type.element:
        return spread(operand, type.lanes)
    raise KernelError(
        f"expected {type}, got {operand.type}; nothing converts by itself, so use `.to(...)` or `.view(...)`"
    )


def unify(*operands: Any) -> Sequence[Value]:
    """The operands as values of one type."""
    types = [operand.type for operand in operands if isinstance(operand, Value)]
    if not types:
        raise KernelError(
            f"one of {operands} must be a traced number, to give the type; write for instance lang.i32(0)"
        )
    widest = max(types, key=lambda type: type.lanes)
    return [coerce(operand, widest) for operand in operands]


def require(value: Value, word: str, *kinds: str) -> None:
    """Refuse a value that `word` does not take."""
    if not isinstance(value, Value) or value.type.kind not in kinds:
        got = value.type if isinstance(value, Traced) else repr(value)
        hint = "; convert it with `.to(lang.f32)`" if getattr(got, "kind", "") == "narrow_float" else ""
        raise KernelError(f"`{word}` takes traced {' or '.join(kinds)} numbers, got {got}{hint}")


def _arithmetic(symbol: str, left: Operand, right: Operand) -> Value:
    a, b = unify(left, right)
    require(a, symbol, *(("float",) if symbol == "/" else ("signed", "unsigned", "float")))
    name = {"+": "add", "-": "sub", "*": "mul", "/": "div"}[symbol]
    return define(a.type, f"{'f' if a.type.kind == 'float' else ''}{name} {a.typed}, {b.ir}")


def _floor_divide(left: Operand, right: Operand) -> Value:
    a, b = unify(left, right)
    require(a, "//", "signed", "unsigned")
    if b.literal == 0:
        raise KernelError("division by zero")
    if b.literal is not None and b.literal > 0 and b.literal & (b.literal - 1) == 0:
        return a >> int(b.literal).bit_length() - 1
    if a.type.kind == "unsigned":
        return define(a.type, f"udiv {a.typed}, {b.ir}")
    toward_zero = define(a.type, f"sdiv {a.typed}, {b.ir}")
    remainder = a - toward_zero * b
    return toward_zero - ((remainder != 0) & ((remainder ^ b) < 0)).to(a.type.element)


def _bitwise(symbol: str, value: Value, mask: Operand) -> Value:
    require(value, symbol, "signed", "unsigned", "bool")
    if isinstance(mask, int) and -(1 << value.type.bits - 1) <= mask < 1 << value.type.bits:
        # A mask is a pattern of bits, so `& ~3` suits an unsigned value and `& 0x80000000` a signed one.
        least = value.type.limits[0]
        mask = (mask - least) % (1 << value.type.bits) + least
    a, b = unify(value, mask)
    return define(a.type, f"{ {'&': 'and', '|': 'or', '^': 'xor'}[symbol] } {a.typed}, {b.ir}")


def _shift(symbol: str, left: Operand, right: Operand) -> Value:
    a, count = unify(left, right)
    require(a, symbol, "signed", "unsigned")
    if count.literal is None:
        count &= a.type.bits - 1
    elif not 0 <= count.literal < a.type.bits:
        raise KernelError(f"{a.type} shifts by 0 to {a.type.bits - 1} bits, got {count.literal}")
    name = "shl" if symbol == "<<" else "ashr" if a.type.kind == "signed" else "lshr"
    return define(a.type, f"{name} {a.typed}, {count.ir}")


def _compare(relation: str, left: Value, right: Operand) -> Value:
    a, b = unify(left, right)
    require(a, "a comparison", "signed", "unsigned", "float", "bool")
    if a.type.kind == "float":
        test = f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
    else:
        test = f"icmp {'' if relation in ('eq', 'ne') else 's' if a.type.kind == 'signed' else 'u'}{relation}"
    return define(a.type.of(boolean), f"{test} {a.typed}, {b.ir}")
