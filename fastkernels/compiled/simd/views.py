"""Free views into C-contiguous arrays, and access to rows that are not whole vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastkernels.compiled.simd.memory import _first_lanes, _integers, _Place
from fastkernels.compiled.simd.shapes import (
    LANE_INDEX,
    VectorType,
    call_llvm,
    new_array,
    pack,
    splat,
    unpack,
    vector_for,
)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _view(context: Any, builder: Any, signature: Any, array: Any, start: Any, sizes: Any) -> Any:
    data = _address(context, builder, signature.args[0], array, start)
    return new_array(context, builder, signature.return_type, data, sizes)


@intrinsic
def view(_: Any, array: Any, start: Any, shape: Any) -> Any:
    """The elements from flat position `start` on, in a new shape. It does not keep `array` alive.

    Views of read-only and of writable arrays have one type, so they share compiled code.
    """
    kind = types.Array(array.dtype, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sizes = _integers(context, builder, values[2], shape)
        return _view(context, builder, signature, values[0], values[1], sizes)

    return kind(array, types.intp, shape), generate


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A `view` of all the elements, in one dimension."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = context.make_array(array)(context, builder, values[0]).nitems
        return _view(context, builder, signature, values[0], size.type(0), [size])

    return types.Array(array.dtype, 1, "C")(array), generate


@intrinsic
def as_input(_: Any, array: Any) -> Any:
    """`kernel_input` within a kernel: a read-only view, for the code that Python's calls run."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = cgutils.unpack_tuple(
            builder, context.make_array(array)(context, builder, *values).shape
        )
        return _view(context, builder, signature, values[0], shape[0].type(0), shape)

    return array.copy(readonly=True)(array), generate


@intrinsic
def row_of(_: Any, matrix: Any, row: Any) -> Any:
    """A `view` of one row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = builder.extract_value(
            context.make_array(matrix)(context, builder, values[0]).shape, 1
        )
        return _view(context, builder, signature, values[0], builder.mul(values[1], width), [width])

    return types.Array(matrix.dtype, 1, "C")(matrix, types.intp), generate


@intrinsic
def column_strided(_: Any, like: Any, array: Any, start: Any, stride: Any) -> Any:
    """One scalar for each row of the vector `like`, from flat positions `stride` apart."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _address(context, builder, array, values[1], values[2])
        offsets = [builder.mul(values[3], values[3].type(row)) for row in range(like.rows)]
        scalars = [builder.load(builder.gep(first, [offset])) for offset in offsets]
        return pack(builder, [splat(builder, scalar, 1) for scalar in scalars])

    return VectorType(like.dtype, like.rows, 1)(like, array, types.intp, types.intp), generate


def _prefetching(array: Any, cache_level: int) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        for_reading, locality, as_data = LANE_INDEX(0), LANE_INDEX(4 - cache_level), LANE_INDEX(1)
        arguments = [address, for_reading, locality, as_data]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return types.void(array, types.intp), generate


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to fetch the line at a flat position from memory, into the second-level cache."""
    return _prefetching(array, 2)


@intrinsic
def prefetch_nearest(_: Any, array: Any, position: Any) -> Any:
    """`prefetch` into the first-level cache."""
    return _prefetching(array, 1)


def _whole_or_masked(context: Any, builder: Any, count: Any, lanes: int, access: Any) -> None:
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes))) as (whole, part):
        with whole:
            access(None)
        with part:
            access(_first_lanes(context, builder, count, types.intp, lanes))


@intrinsic
def load_up_to(_: Any, shape: Any, array: Any, index: Any, count: Any) -> Any:
    """`load_first` for any count, without the mask, slow on some CPUs, if every lane is wanted."""
    vector = vector_for(shape, array)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _Place(context, builder, signature, values)
        result = cgutils.alloca_once(builder, context.get_value_type(vector))

        def read(mask: Any) -> None:
            builder.store(pack(builder, place.read(vector, mask)), result)

        _whole_or_masked(context, builder, values[3], vector.lanes, read)
        return builder.load(result)

    return vector(shape, array, index, types.intp), generate


@intrinsic
def store_up_to(_: Any, vector: Any, array: Any, index: Any, count: Any) -> Any:
    """`store_first` for any count, without the mask if every lane is wanted."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place, rows = _Place(context, builder, signature, values), unpack(builder, values[0])
        _whole_or_masked(
            context, builder, values[3], vector.lanes, lambda mask: place.write(rows, vector, mask)
        )

    return types.void(vector, array, index, types.intp), generate
