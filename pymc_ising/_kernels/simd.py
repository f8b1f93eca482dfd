"""Fixed-width vectors for numba.

They are LLVM's own vector types, which it splits into whatever registers the machine has (AVX-512, AVX2,
NEON), so no kernel names an instruction or depends on the auto-vectoriser. Operators work lane by lane, and a
scalar operand takes the vector's type. Indices are flat, and nothing checks them.
"""

import operator
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT = ir.IntType
TILE = 16
# A signature and the function that emits its code, or None for arguments of other types.
Intrinsic = tuple[Signature, Callable[..., ir.Value]] | None


class Vector(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(name=f"pymc_ising.Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _pick(builder: ir.IRBuilder, value: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT(32), len(lanes)), lanes))


def _as_vector(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, vector: Vector
) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(32)(0))
    return _pick(builder, first, [0] * vector.count)


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, array: ir.Value, index: ir.Value
) -> ir.Value:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _call(builder: ir.IRBuilder, name: str, vector: Vector, result: ir.Type, arguments: list) -> ir.Value:
    lane = f"{'f' if isinstance(vector.dtype, types.Float) else 'i'}{vector.dtype.bitwidth}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}{lane}")
    return builder.call(function, arguments)


def _define_operator(function: Callable, emit: Callable[..., ir.Value], compares: bool = False) -> None:
    @type_callable(function)
    def _typing(context: Context) -> Callable:
        def result(left: types.Type, right: types.Type) -> Vector | None:
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return Vector(types.boolean, left.count) if compares else left
            return None

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def _lowering(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: tuple) -> ir.Value:
        vector, other = signature.args
        right = _as_vector(context, builder, arguments[1], other, vector)
        return emit(builder, isinstance(vector.dtype, types.Float), arguments[0], right)


def _arithmetic(name: str) -> Callable[..., ir.Value]:
    return lambda builder, real, left, right: getattr(builder, "f" * real + name)(left, right)


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, real, left, right: (builder.fcmp_ordered if real else builder.icmp_signed)(
        symbol, left, right
    )


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "and": "and_", "or": "or_", "xor": "xor"}
for _name, _instruction in {**_INSTRUCTIONS, "lshift": "shl", "rshift": "lshr"}.items():
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, f"__{_prefix}{_name}__"), _arithmetic(_instruction))
_define_operator(operator.lt, _comparison("<"), compares=True)
_define_operator(operator.gt, _comparison(">"), compares=True)
_define_operator(operator.eq, _comparison("=="), compares=True)


def _is_flat(array: types.Type) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def splat(_: Context, value: types.Type, count: types.IntegerLiteral) -> Intrinsic:
    """`count` copies of a scalar."""
    vector = Vector(types.unliteral(value), count.literal_value)
    return vector(value, count), lambda context, builder, _, given: _as_vector(
        context, builder, given[0], value, vector
    )


@intrinsic(prefer_literal=True)
def lane_numbers(_: Context, count: types.IntegerLiteral) -> Intrinsic:
    """0, 1, 2, ... as uint64."""
    vector = Vector(types.uint64, count.literal_value)
    return vector(count), lambda context, *_: ir.Constant(context.get_value_type(vector), list(range(vector.count)))


@intrinsic(prefer_literal=True)
def load(_: Context, array: types.Array, index: types.Type, count: types.IntegerLiteral) -> Intrinsic:
    vector = Vector(array.dtype, count.literal_value)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> ir.Value:
        address = _address(context, builder, array, given[0], given[1])
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return (vector(array, types.intp, count), emit) if _is_flat(array) else None


@intrinsic(prefer_literal=True)
def gather(
    _: Context, array: types.Array, indices: types.Array, start: types.Type, count: types.IntegerLiteral
) -> Intrinsic:
    """``array[indices[start : start + count]]``, for unsigned indices."""
    vector = Vector(array.dtype, count.literal_value)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> ir.Value:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = _address(context, builder, indices, given[1], given[2])
        for lane in map(_INT(32), range(vector.count)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), _INT(64))
            value = builder.load(_address(context, builder, array, given[0], index))
            result = builder.insert_element(result, value, lane)
        return result

    return (vector(array, indices, types.intp, count), emit) if _is_flat(array) else None


@intrinsic
def look_up(_: Context, table: Vector, indices: Vector) -> Intrinsic:
    """``table[indices]``, for indices in range. From eight floats, x86 does it with one shuffle a register."""
    vector = Vector(table.dtype, indices.count)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, given: tuple) -> ir.Value:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(_INT(32), range(vector.count)):
            value = builder.extract_element(given[0], builder.extract_element(given[1], lane))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(table, indices), emit


@intrinsic
def store(_: Context, array: types.Array, index: types.Type, vector: Vector) -> Intrinsic:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> None:
        address = _address(context, builder, array, given[0], given[1])
        builder.store(given[2], builder.bitcast(address, given[2].type.as_pointer()), align=1)

    fits = _is_flat(array) and array.mutable and array.dtype == vector.dtype
    return (types.none(array, types.intp, vector), emit) if fits else None


@intrinsic
def convert(_: Context, vector: Vector, dtype: types.NumberClass) -> Intrinsic:
    """The same numbers as another type. A narrower integer keeps the low bits."""
    source = vector.dtype
    result = Vector(dtype.instance_type, vector.count)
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
def view(_: Context, vector: Vector, dtype: types.NumberClass) -> Intrinsic:
    """The same bits as another type."""
    result = Vector(dtype.instance_type, vector.count * vector.dtype.bitwidth // dtype.instance_type.bitwidth)
    return result(vector, dtype), lambda context, builder, _, given: builder.bitcast(
        given[0], context.get_value_type(result)
    )


@intrinsic(prefer_literal=True)
def tile(_: Context, vector: Vector, times: types.IntegerLiteral) -> Intrinsic:
    """As ``np.tile``."""
    lanes = list(range(vector.count)) * times.literal_value
    return Vector(vector.dtype, len(lanes))(vector, times), lambda _, builder, __, given: _pick(
        builder, given[0], lanes
    )


@intrinsic
def copy_transposed(
    _: Context, source: types.Array, at: types.Type, destination: types.Array, to: types.Type
) -> Intrinsic:
    """Transpose a square of `TILE` rows from one matrix into another. `at` and `to` are its first cells."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: tuple) -> None:
        kind = context.get_value_type(Vector(source.dtype, TILE))

        def rows(place: int) -> list[ir.Value]:
            array = context.make_array(signature.args[place])(context, builder, given[place])
            width = builder.extract_value(array.shape, 1)
            starts = (builder.add(given[place + 1], builder.mul(width, width.type(row))) for row in range(TILE))
            return [builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer()) for start in starts]

        vectors = [builder.load(address, align=1) for address in rows(0)]
        for bit in (1 << power for power in range(TILE.bit_length() - 1)):
            # Each round swaps one bit of a cell's row with that bit of its column.
            lower = [lane & ~bit | TILE * bool(lane & bit) for lane in range(TILE)]
            masks = [ir.Constant(ir.VectorType(_INT(32), TILE), [lane | up for lane in lower]) for up in (0, bit)]
            vectors = [
                builder.shuffle_vector(vectors[row & ~bit], vectors[row | bit], masks[bool(row & bit)])
                for row in range(TILE)
            ]
        for vector, address in zip(vectors, rows(2), strict=True):
            builder.store(vector, address, align=1)

    fits = _is_flat(source) and _is_flat(destination) and source.dtype == destination.dtype
    return (types.none(source, types.intp, destination, types.intp), emit) if fits else None


@intrinsic
def select(_: Context, mask: Vector, if_true: types.Type, if_false: types.Type) -> Intrinsic:
    """As ``np.where``; the second argument sets the type."""
    vector = if_true if isinstance(if_true, Vector) else Vector(if_true, mask.count)

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: tuple) -> ir.Value:
        choices = (_as_vector(context, builder, given[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(given[0], *choices)

    return vector(mask, if_true, if_false), emit


@intrinsic
def multiply_add(_: Context, vector: Vector, factor: types.Type, term: types.Type) -> Intrinsic:
    """``vector * factor + term``, in one instruction where there is one."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: tuple) -> ir.Value:
        vectors = [_as_vector(context, builder, *pair, vector) for pair in zip(given, signature.args, strict=True)]
        return _call(builder, "fmuladd", vector, given[0].type, vectors)

    return vector(vector, factor, term), emit


@intrinsic
def absolute(_: Context, vector: Vector) -> Intrinsic:
    return vector(vector), lambda _, builder, __, given: _call(builder, "fabs", vector, given[0].type, given)


@intrinsic
def count_ones(_: Context, vector: Vector) -> Intrinsic:
    return vector(vector), lambda _, builder, __, given: _call(builder, "ctpop", vector, given[0].type, given)


def _fold(builder: ir.IRBuilder, combine: Callable[..., ir.Value], lanes: ir.Value) -> ir.Value:
    while half := lanes.type.count // 2:
        lanes = combine(*(_pick(builder, lanes, list(range(at, at + half))) for at in (0, half)))
    return builder.extract_element(lanes, _INT(32)(0))


@intrinsic
def lane_product(_: Context, vector: Vector) -> Intrinsic:
    """The product of the lanes of a float vector, halves first."""
    return vector.dtype(vector), lambda _, builder, __, given: _fold(builder, builder.fmul, given[0])


@intrinsic
def total(_: Context, vector: Vector) -> Intrinsic:
    """The sum of the lanes. Floats are added in a fixed order, halves first."""

    def emit(_: object, builder: ir.IRBuilder, __: object, given: tuple) -> ir.Value:
        if not isinstance(vector.dtype, types.Float):
            return _call(builder, "vector.reduce.add", vector, given[0].type.element, given)
        return _fold(builder, builder.fadd, given[0])

    return vector.dtype(vector), emit


@intrinsic
def any_set(_: Context, vector: Vector) -> Intrinsic:
    """Whether any bit of an integer vector is set."""

    def emit(_: object, builder: ir.IRBuilder, __: object, given: tuple) -> ir.Value:
        merged = _call(builder, "vector.reduce.or", vector, given[0].type.element, given)
        return builder.icmp_unsigned("!=", merged, merged.type(0))

    return types.boolean(vector), emit


@intrinsic
def mask_bits(_: Context, mask: Vector) -> Intrinsic:
    """A comparison's lanes as the bits of a uint64, lane 0 lowest."""
    return types.uint64(mask), lambda _, builder, __, given: builder.zext(
        builder.bitcast(given[0], _INT(mask.count)), _INT(64)
    )


@intrinsic
def count_set(_: Context, mask: Vector) -> Intrinsic:
    """How many of a comparison's lanes are true."""
    return types.int64(mask), lambda _, builder, __, given: builder.ctpop(
        builder.zext(builder.bitcast(given[0], _INT(mask.count)), _INT(64))
    )


@intrinsic
def bits_mask(_: Context, word: types.Type) -> Intrinsic:
    """The 64 bits of a word as lanes for `select`."""
    return Vector(types.boolean, 64)(types.uint64), lambda _, builder, __, given: builder.bitcast(
        given[0], ir.VectorType(_INT(1), 64)
    )


@intrinsic
def lowest_bit(_: Context, word: types.Type) -> Intrinsic:
    """The position of the lowest set bit of a non-zero word."""
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], _INT(1)(1))


@intrinsic
def prefetch(_: Context, array: types.Array, index: types.Type) -> Intrinsic:
    """Ask for a flat index to be brought into the second-level cache. One past the end does no harm."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, given: tuple) -> None:
        address = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(2), word(1)])

    return types.none(array, types.intp), emit
