"""Tables as blocks of rows: arrays, memory maps and Dask arrays."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastkernels.compiled.layout import copy_column_major
from fastkernels.engine.blocks import (
    Data,
    LocalData,
    add_statistics,
    column_spans,
    is_small,
    kernel_input,
    split_rows,
)
from fastkernels.engine.checks import float_type
from fastkernels.engine.cluster import ClusterData
from fastkernels.engine.gate import Header, check_rows
from fastkernels.engine.memory import check_memory
from fastkernels.engine.threads import for_each

# A table that kernels cannot read as it is gets converted once if it is smaller than this, and
# otherwise block by block on every pass.
LARGEST_COPY_BYTES = 64 << 20
_FEW_VALUES = 10_000
NO_WEIGHTS = kernel_input(np.empty(0))


def row_major(X: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Rows as kernels read them."""
    if X.size > _FEW_VALUES and _is_column_major(X):  # as DataFrames are; NumPy is slow at these
        columns, X = X, np.empty(X.shape, dtype)
        first = kernel_input(columns[:, 0])  # contiguous, so a view that the others lie beyond
        copy_column_major(first, columns.strides[1] // columns.itemsize, X)
    return kernel_input(X, dtype)


def _is_column_major(X: np.ndarray) -> bool:
    down, across = X.strides
    is_plain = X.dtype in (np.float64, np.float32) and X.flags.aligned
    return down == X.itemsize < across and is_plain and X.shape[1] > 1


class Derived:
    """Rows that are worked out from a large array block by block, so that it is never copied."""

    dtype = np.dtype(np.float64)

    def __init__(self, X: Any, width: int, derive: Callable[[Any, int], np.ndarray]) -> None:
        """`derive` takes some rows of X, and the number of the first."""
        self.X, self.derive, self.shape, self.size = X, derive, (len(X), width), len(X) * width

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, stride = rows.indices(len(self))
        return self.derive(self.X[start:stop], start)[::stride]


class Block(NamedTuple):
    """Rows ready for kernels, sorted by group."""

    X: np.ndarray
    weights: np.ndarray  # empty if all rows weigh 1
    bounds: np.ndarray  # group g owns rows bounds[g] to bounds[g + 1]
    targets: np.ndarray | None = None

    def group_rows(self) -> list[slice]:
        return list(map(slice, self.bounds[:-1].tolist(), self.bounds[1:].tolist()))

    def take(self, rows: np.ndarray) -> "Block":
        """These rows, given in ascending order, without their targets."""
        weights = kernel_input(self.weights[rows]) if len(self.weights) else self.weights
        return Block(
            kernel_input(self.X.take(rows, axis=0)), weights, rows.searchsorted(self.bounds)
        )

    def groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.bounds) - 1), self.bounds[1:] - self.bounds[:-1])


class Rows(LocalData):
    """A table whose rows may carry weights, regression targets, and groups such as classes."""

    def __init__(
        self,
        X: Any,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        targets: np.ndarray | None = None,
        n_groups: int = 1,
        n_jobs: int | None = None,
        whole: Block | None = None,
    ) -> None:
        self.X, self.weights, self.groups, self.targets = X, weights, groups, targets
        self.n_groups, self.n_jobs = n_groups, n_jobs
        self._spans: dict[float, list[slice]] = {}
        is_copied = whole is None and 8 * X.size <= LARGEST_COPY_BYTES
        self._whole = self._gather(slice(None)) if is_copied else whole

    @classmethod
    def of(cls, block: Block, n_jobs: int | None) -> "Rows":
        """A block as a table in its own right, to be shared among threads."""
        n_groups = len(block.bounds) - 1
        groups = block.groups() if n_groups > 1 else None
        return cls(block.X, block.weights, groups, None, n_groups, n_jobs, block)

    def __sizeof__(self) -> int:
        return self.X.nbytes  # which tells Dask to move tasks to the rows, not rows to the tasks

    def tally(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        weights, groups = (None if c is None else c[span] for c in (self.weights, self.groups))
        return _tally(span.stop - span.start, weights, groups, self.n_groups)

    def spans(self, row_work: float) -> list[slice]:
        if row_work not in self._spans:
            self._spans[row_work] = split_rows(len(self.X), row_work, 8 * self.X.shape[1])
        return self._spans[row_work]

    def block(self, span: slice) -> Block:
        if self._whole is None:
            return self._gather(span)
        if span.stop - span.start == len(self.X):
            return self._whole
        X, weights, bounds, targets = self._whole
        bounds = np.minimum(np.maximum(bounds, span.start), span.stop) - span.start
        return Block(X[span], weights[span], bounds, None if targets is None else targets[span])

    def _gather(self, span: slice) -> Block:
        X, weights, targets = (
            None if column is None else column[span]
            for column in (self.X, self.weights, self.targets)
        )
        assert X is not None
        bounds = np.array([0, len(X)])
        if self.groups is not None:
            groups = self.groups[span].astype(np.min_scalar_type(self.n_groups))  # radix sorts
            order = groups.argsort(kind="stable")
            bounds = groups[order].searchsorted(np.arange(self.n_groups + 1))
            X = X.take(order, axis=0)
            weights, targets = (None if c is None else c[order] for c in (weights, targets))
        weights = NO_WEIGHTS if weights is None else kernel_input(weights, np.float64)
        return Block(row_major(X, float_type(X)), weights, bounds, targets)


class Transformed:
    """`Data` whose rows are a function of another's, block by block."""

    def __init__(self, rows: Data, transform: Callable[[np.ndarray], np.ndarray]) -> None:
        self.rows, self.transform = rows, transform

    def total(self, statistics: Callable[[Block], Any], row_work: float, finish: Any = None) -> Any:
        """See `Data.total`."""
        return self.rows.total(partial(_transformed, self.transform, statistics), row_work, finish)


def _transformed(transform: Callable, statistics: Callable[[Block], Any], block: Block) -> Any:
    return statistics(block._replace(X=transform(block.X)))


def as_data(
    X: Any,
    weights: Any = None,
    groups: Any = None,
    targets: Any = None,
    n_groups: int = 1,
    n_jobs: int | None = None,
) -> Data:
    """Checked input as `Data` whose blocks are `Block`s."""
    if isinstance(X, np.ndarray | Derived):
        weights, groups, targets = (
            c if c is None else np.asarray(c) for c in (weights, groups, targets)
        )
        return Rows(X, weights, groups, targets, n_groups, n_jobs)
    import dask.array

    def parts(column: Any) -> Any:
        if column is None:
            return [None] * X.numblocks[0]
        chunks = (X.chunks[0], *(-1,) * (column.ndim - 1))
        return dask.array.asarray(column).rechunk(chunks).to_delayed().ravel()

    chunks = zip(X.chunks[0], *map(parts, (X, weights, groups, targets)), strict=True)
    return ClusterData([dask.delayed(Rows)(*part, n_groups, n_jobs) for n, *part in chunks if n])


def group_totals(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the number of rows that carry weight, and their total weight."""
    if isinstance(data, Rows):  # no need to touch X
        return reduce(add_statistics, map(data.tally, column_spans(len(data.X))))
    return data.total(_tally_block, 0)


def _tally_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
    weights = block.weights if len(block.weights) else None
    return _tally(len(block.X), weights, block.groups(), len(block.bounds) - 1)


def _tally(n_rows: int, weights: Any, groups: Any, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    if weights is None:
        sizes = np.array([n_rows]) if groups is None else np.bincount(groups, minlength=n_groups)
        return sizes, sizes.astype(np.float64)
    if groups is None:
        return np.array([np.count_nonzero(weights)]), np.array([weights.sum()])
    return np.bincount(groups[weights > 0], None, n_groups), np.bincount(groups, weights, n_groups)


def lazily_derived(X: Any, width: int, derive: Callable[[Any, int], np.ndarray]) -> Any:
    """`Derived`, for a Dask array or DataFrame."""
    import dask.array

    chunks, sizes = table_chunks(X)
    firsts, task = np.cumsum([0, *sizes]).tolist(), dask.delayed(_as_floats)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(task(derive, chunk, first), (size, width), np.float64)
            for chunk, size, first in zip(chunks, sizes, firsts, strict=False)
            if size
        ]
    )


def table_chunks(X: Any) -> tuple[list[Any], list[int]]:
    """A `Delayed` for each stretch of a Dask array's or DataFrame's rows, and their lengths."""
    if hasattr(X, "columns"):
        return X.to_delayed(), X.map_partitions(len).compute().tolist()
    rows = check_rows(Header(), X, reset=True)
    return list(rows.to_delayed().ravel()), list(rows.chunks[0])


def _as_floats(derive: Callable[[Any, int], np.ndarray], chunk: Any, first: int) -> np.ndarray:
    return derive(chunk, first).astype(np.float64, copy=False)


def labels_of(positions: Any, classes: np.ndarray) -> Any:
    """classes[positions], lazily for a Dask array."""
    if isinstance(positions, np.ndarray):
        return np.asarray(classes)[positions]
    return positions.map_blocks((classes := np.asarray(classes)).take, dtype=classes.dtype)


def map_rows(
    fill: Callable[..., Any],
    X: Any,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    row_work: float,
    n_jobs: int | None,
    float_dtype: DTypeLike,
    *options: Any,
) -> Any:
    """An array with one entry of `shape` for each row, set by `fill(block, result, *options)`.

    Blocks of X arrive in `float_dtype`. A Dask array gives a lazy result.
    """
    if not isinstance(X, np.ndarray | Derived):
        task = partial(_map_chunk, fill, (shape, dtype, row_work, n_jobs, float_dtype, *options))
        meta = np.empty((0, *shape), dtype)
        chunks, lost_axes = (X.chunks[0], *shape), () if shape else 1
        return X.map_blocks(task, chunks=chunks, drop_axis=lost_axes, meta=meta, name=None)

    n_rows = len(X)
    if is_small(n_rows * row_work, 8 * X.size):
        out = np.empty((n_rows, *shape) if shape else n_rows, dtype)
        if n_rows:  # a Dask array may have empty chunks
            fill(row_major(X[:], float_dtype), out, *options)
        return out
    check_memory(8 * n_rows * (shape[0] if shape else 1), "The result")
    out = np.empty((n_rows, *shape), dtype)
    spans = split_rows(n_rows, row_work, 8 * X.shape[1])
    for_each(partial(_fill_span, fill, X, out, float_dtype, options), spans, n_jobs)
    return out


def _map_chunk(fill: Callable[..., Any], arguments: tuple, X: np.ndarray) -> np.ndarray:
    return map_rows(fill, X, *arguments)


def _fill_span(
    fill: Callable[..., Any],
    X: np.ndarray | Derived,
    out: np.ndarray,
    dtype: Any,
    options: tuple,
    span: slice,
) -> None:
    fill(row_major(X[span], dtype), out[span], *options)
