"""A number type that holds eight doubles, one for each of eight EM starts.

All starts see the same symbol at the same time, so a kernel written for one start runs eight with
no gather or scatter. LLVM lowers the type to whatever vector width the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from . import inlined

WIDTH = 8
Lanes: TypeAlias = Any  # eight doubles
Pointer: TypeAlias = Any  # the address of a run of Lanes; it can be indexed and added to

intrinsic: Callable[[Any], Any] = extending.intrinsic  # its own hints keep the first argument

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)


def zeros(*shape: int) -> NDArray[np.float64]:
    """An array (*shape, WIDTH) in which no set of lanes straddles two cache lines."""
    size = math.prod(shape) * WIDTH
    spare = np.zeros(size + WIDTH)
    start = -spare.__array_interface__["data"][0] % (8 * WIDTH) // 8
    return spare[start : start + size].reshape(*shape, WIDTH)


def _new_type(kind: Any, representation: Any) -> Any:
    register_model(kind)(lambda manager, it: models.PrimitiveModel(manager, it, representation))
    return kind(kind.__name__)


class _LanesType(types.Type):
    pass


class _PointerType(types.Type):
    pass


_lanes = _new_type(_LanesType, _DOUBLES)
_pointer = _new_type(_PointerType, _DOUBLES.as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A plain number stands for itself in every lane."""
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return generate


def _define_arithmetic(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    generate = _lanewise(lambda ll, a, b: getattr(ll, instruction)(a, b, flags=["contract"]))
    for operands in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(operation, *operands)(generate)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)

type_callable(operator.add)(lambda _: lambda at, i: _pointer if at == _pointer else None)
type_callable(operator.getitem)(lambda _: lambda at, i: _lanes if at == _pointer else None)
type_callable(operator.setitem)(lambda _: lambda at, i, x: types.none if at == _pointer else None)


@lower_builtin(operator.add, _pointer, types.Integer)
def _step(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


@lower_builtin(operator.getitem, _pointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_step(context, builder, signature, values), align=8)


@lower_builtin(operator.setitem, _pointer, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _spread(context, builder, values[2], signature.args[2])
    builder.store(value, _step(context, builder, signature, values), align=8)
    return context.get_dummy_value()


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The start of a C-ordered array (..., WIDTH), which the Python caller must keep alive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, _DOUBLES.as_pointer())

    return _pointer(array), generate


@intrinsic
def registers(_: Any) -> Any:
    """Room for 64 Lanes on the stack, which LLVM keeps in registers if every index is constant."""
    return _pointer(), lambda context, builder, *_: cgutils.alloca_once(builder, _DOUBLES, size=64)


@intrinsic
def spread(_: Any, x: Any) -> Any:
    """The number ``x`` in every lane."""
    return _lanes(x), _lanewise(lambda ll, x: x)


@intrinsic
def if_above(_: Any, x: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if x > limit else otherwise``."""
    generate = _lanewise(lambda ll, x, limit, a, b: ll.select(ll.fcmp_ordered(">", x, limit), a, b))
    return _lanes(x, limit, then, otherwise), generate


@intrinsic
def any_above(_: Any, x: Any, limit: Any) -> Any:
    """Whether ``x > limit`` in some lane."""

    def emit(ll: Any, x: Any, limit: Any) -> Any:
        mask = ll.bitcast(ll.fcmp_ordered(">", x, limit), ir.IntType(WIDTH))
        return ll.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(x, limit), _lanewise(emit)


def _call(ll: Any, name: str, x: Any) -> Any:
    kind = ir.FunctionType(x.type, [x.type])
    return ll.call(cgutils.get_or_insert_function(ll.module, kind, name), [x])


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _lanes(x), _lanewise(lambda ll, x: _call(ll, f"llvm.sqrt.v{WIDTH}f64", x))


@intrinsic
def erfc(_: Any, x: Any) -> Any:
    """The C library's, one lane at a time."""

    def emit(ll: Any, x: Any) -> Any:
        for lane in map(ir.IntType(32), range(WIDTH)):
            x = ll.insert_element(x, _call(ll, "erfc", ll.extract_element(x, lane)), lane)
        return x

    return _lanes(x), _lanewise(emit)


@intrinsic
def _exponent_field(_: Any, x: Any) -> Any:
    return _lanes(x), _lanewise(
        lambda ll, x: ll.sitofp(ll.lshr(ll.bitcast(x, _BITS), _BITS([52] * WIDTH)), _DOUBLES)
    )


@intrinsic
def _from_exponent_field(_: Any, x: Any) -> Any:
    return _lanes(x), _lanewise(
        lambda ll, x: ll.bitcast(ll.shl(ll.fptosi(x, _BITS), _BITS([52] * WIDTH)), _DOUBLES)
    )


@inlined
def larger(a: Lanes, b: Lanes) -> Lanes:
    return if_above(a, b, a, b)


@inlined
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return if_above(b, a, a, b)


@inlined
def exponent(x: Lanes) -> Lanes:
    """floor(log2 x) for x > 0, and -1023 for zero."""
    return _exponent_field(x) - 1023.0


@inlined
def power_of_two(n: Lanes) -> Lanes:
    """2**n for whole n; zero below the range of a double, and 2**1023 above it."""
    return _from_exponent_field(smaller(larger(n + 1023.0, 0.0), 2046.0))


LOG_2 = math.log(2)
_ROOT_2 = math.sqrt(2)
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # adding this leaves no room for a fraction


@inlined
def log(x: Lanes) -> Lanes:
    """log x = n log 2 + 2 atanh((m - 1) / (m + 1)), where x = m 2**n and m is near 1."""
    n = exponent(x * _ROOT_2)
    mantissa = x * power_of_two(0.0 - n)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = spread(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * (z * z) + coefficient
    return n * LOG_2 + z * series


@inlined
def rounded(x: Lanes) -> Lanes:
    return (x + _ROUNDER) - _ROUNDER


@inlined
def exp(x: Lanes) -> Lanes:
    """exp x = 2**n exp r, where x = n log 2 + r and r is near 0."""
    x = larger(x, -800.0)
    n = rounded(x * (1 / LOG_2))
    rest = x - n * LOG_2
    series = spread(0.0)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * power_of_two(n)


@inlined
def fill(start: Pointer, size: int, value: float) -> None:
    for i in range(size):
        start[i] = value
