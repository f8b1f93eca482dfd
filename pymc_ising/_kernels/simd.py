"""Fixed-width vectors for numba.

They are LLVM's own vector types, which it splits into whatever registers the machine has (AVX-512, AVX2,
NEON), so no kernel names an instruction or depends on the auto-vectoriser. Operators work lane by lane, and a
scalar operand takes the vector's type. Indices are flat, and nothing checks them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT = ir.IntType


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"pymc_ising.Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _pick(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT(32), len(lanes)), lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(32)(0))
    return _pick(builder, first, [0] * vector.count)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _call(builder: Any, name: str, vector: Vector, result: Any, arguments: list[Any]) -> Any:
    lane = f"{'f' if isinstance(vector.dtype, types.Float) else 'i'}{vector.dtype.bitwidth}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}{lane}")
    return builder.call(function, arguments)


def _define_operator(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    @type_callable(function)
    def _typing(context: Any) -> Any:
        def result(left: Any, right: Any) -> Vector | None:
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return Vector(types.boolean, left.count) if compares else left
            return None

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def _lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, other = signature.args
        right = _as_vector(context, builder, arguments[1], other, vector)
        return emit(builder, isinstance(vector.dtype, types.Float), arguments[0], right)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, real, left, right: getattr(builder, "f" * real + name)(left, right)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, real, left, right: (builder.fcmp_ordered if real else builder.icmp_signed)(
        symbol, left, right
    )


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}
for _name, _instruction in {**_INSTRUCTIONS, "lshift": "shl", "rshift": "lshr"}.items():
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, f"__{_prefix}{_name}__"), _arithmetic(_instruction))
_define_operator(operator.lt, _comparison("<"), compares=True)
_define_operator(operator.gt, _comparison(">"), compares=True)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Any:
    """`count` copies of a scalar."""
    vector = Vector(types.unliteral(value), count.literal_value)
    return vector(value, count), lambda context, builder, _, given: _as_vector(
        context, builder, given[0], value, vector
    )


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, count: Any) -> Any:
    """0, 1, 2, ... as uint64."""
    vector = Vector(types.uint64, count.literal_value)
    return vector(count), lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(vector.count)))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    vector = Vector(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        address = _address(context, builder, array, given[0], given[1])
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return (vector(array, types.intp, count), emit) if _is_flat(array) else None


@intrinsic(prefer_literal=True)
def gather(_: Any, array: Any, indices: Any, start: Any, count: Any) -> Any:
    """``array[indices[start : start + count]]``, for unsigned indices."""
    vector = Vector(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = _address(context, builder, indices, given[1], given[2])
        for lane in map(_INT(32), range(vector.count)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), _INT(64))
            value = builder.load(_address(context, builder, array, given[0], index))
            result = builder.insert_element(result, value, lane)
        return result

    return (vector(array, indices, types.intp, count), emit) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, array, given[0], given[1])
        builder.store(given[2], builder.bitcast(address, given[2].type.as_pointer()), align=1)

    fits = _is_flat(array) and array.mutable and array.dtype == vector.dtype
    return (types.none(array, types.intp, vector), emit) if fits else None


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers as another type. A narrower integer keeps the low bits."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.count)
    if isinstance(source, types.Float):
        name = "fpext" if result.dtype.bitwidth > source.bitwidth else "fptrunc"
    elif isinstance(result.dtype, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = "trunc" if result.dtype.bitwidth < source.bitwidth else "sext" if source.signed else "zext"
    return result(vector, dtype), lambda context, builder, _, given: getattr(builder, name)(
        given[0], context.get_value_type(result)
    )


@intrinsic
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type."""
    result = Vector(dtype.instance_type, vector.count * vector.dtype.bitwidth // dtype.instance_type.bitwidth)
    return result(vector, dtype), lambda context, builder, _, given: builder.bitcast(
        given[0], context.get_value_type(result)
    )


@intrinsic(prefer_literal=True)
def tile(_: Any, vector: Any, times: Any) -> Any:
    """As ``np.tile``."""
    lanes = list(range(vector.count)) * times.literal_value
    return Vector(vector.dtype, len(lanes))(vector, times), lambda _, builder, __, given: _pick(
        builder, given[0], lanes
    )


@intrinsic
def select(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """As ``np.where``; the second argument sets the type."""
    vector = if_true if isinstance(if_true, Vector) else Vector(if_true, mask.count)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        choices = (_as_vector(context, builder, given[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(given[0], *choices)

    return vector(mask, if_true, if_false), emit


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, term: Any) -> Any:
    """``vector * factor + term``, in one instruction where there is one."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        vectors = [_as_vector(context, builder, *pair, vector) for pair in zip(given, signature.args, strict=True)]
        return _call(builder, "fmuladd", vector, given[0].type, vectors)

    return vector(vector, factor, term), emit


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, given: _call(builder, "fabs", vector, given[0].type, given)


@intrinsic
def count_ones(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, given: _call(builder, "ctpop", vector, given[0].type, given)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes. Floats are added in a fixed order, halves first."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        if not isinstance(vector.dtype, types.Float):
            return _call(builder, "vector.reduce.add", vector, given[0].type.element, given)
        sums = given[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_pick(builder, sums, list(range(at, at + half))) for at in (0, half)))
        return builder.extract_element(sums, _INT(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def any_set(_: Any, vector: Any) -> Any:
    """Whether any bit of an integer vector is set."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        merged = _call(builder, "vector.reduce.or", vector, given[0].type.element, given)
        return builder.icmp_unsigned("!=", merged, merged.type(0))

    return types.boolean(vector), emit


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of a uint64, lane 0 lowest."""
    return types.uint64(mask), lambda _, builder, __, given: builder.zext(
        builder.bitcast(given[0], _INT(mask.count)), _INT(64)
    )


@intrinsic
def bits_mask(_: Any, word: Any) -> Any:
    """The 64 bits of a word as lanes for `select`."""
    return Vector(types.boolean, 64)(types.uint64), lambda _, builder, __, given: builder.bitcast(
        given[0], ir.VectorType(_INT(1), 64)
    )


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero word."""
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], _INT(1)(1))
