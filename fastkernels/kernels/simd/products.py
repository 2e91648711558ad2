"""Small blocks of dot products between rows."""

from itertools import product
from typing import Any

from numba.extending import intrinsic

from fastkernels.kernels.simd.shapes import VectorType, call_llvm, pack, shuffle, suffix, unpack


@intrinsic
def fma_pairs(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """Add row i of `a` times row j of `b` to row (i × the rows of b + j) of `sums`."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        left, right, running = (unpack(builder, value) for value in values)
        name = f"llvm.fmuladd.{suffix(sums.row_type)}"
        terms = zip(product(left, right), running, strict=True)
        return pack(builder, [call_llvm(builder, name, c.type, [*pair, c]) for pair, c in terms])

    return sums(a, b, sums), generate


@intrinsic
def split_row(_: Any, row: Any, shape: Any) -> Any:
    """One long row cut into as many rows as `shape` has."""
    n_rows = shape.shape.rows
    lanes = row.lanes // n_rows

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        (whole,) = unpack(builder, values[0])
        pieces = (range(start, start + lanes) for start in range(0, row.lanes, lanes))
        return pack(builder, [shuffle(builder, whole, whole, piece) for piece in pieces])

    return VectorType(row.dtype, n_rows, lanes)(row, shape), generate
