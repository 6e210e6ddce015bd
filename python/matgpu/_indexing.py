"""Splits a NumPy index into a MATLAB slice to load and an index to apply to what was loaded."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Cut:
    #: The 0-based indices to load along each axis.
    ranges: list[range] = field(default_factory=list)
    #: Finishes the job on an array of `shape`.
    rest: list[Any] = field(default_factory=list)
    #: Whether `rest` only adds and drops dimensions of 1.
    is_basic: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.ranges))

    @property
    def subscripts(self) -> str:
        parts = (f"{r[0] + 1}:{r.step}:{r[-1] + 1}" if r else "1:0" for r in self.ranges)
        return f"({','.join(parts)})"

    def final_shape(self) -> tuple[int, ...]:
        return tuple(np.broadcast_to(0, self.shape)[(*self.rest,)].shape)


def cut(key: Any, shape: tuple[int, ...]) -> Cut:
    parts = [_simplified(part) for part in (key if isinstance(key, tuple) else (key,))]
    ellipses = sum(part is ... for part in parts)
    spare = len(shape) - sum(map(_axes_taken, parts))
    if ellipses > 1 or spare < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    result, extents = Cut(), iter(shape)
    for part in parts:
        _add(result, part, extents, spare)
    result.ranges += map(range, extents)
    return result


def _simplified(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    array = np.asarray(part)
    if array.size == 0 and array.dtype != bool:
        return array.astype(np.intp)
    if array.dtype.kind not in "biu":
        raise IndexError(f"an index is an integer, a slice or an array of integers, not {part!r}")
    return operator.index(part) if array.ndim == 0 and array.dtype != bool else array


def _axes_taken(part: Any) -> int:
    if isinstance(part, np.ndarray) and part.dtype == bool:
        return part.ndim
    return int(part is not None and part is not ...)


def _add(cut: Cut, part: Any, extents: Iterator[int], spare: int) -> None:
    if isinstance(part, slice):
        cut.ranges.append(range(next(extents))[part])
        cut.rest.append(slice(None))
    elif part is None or part is ... or np.asarray(part).dtype == bool:
        whole_axes = spare if part is ... else _axes_taken(part)
        cut.ranges += [range(next(extents)) for _ in range(whole_axes)]
        cut.rest.append(part)
    else:
        extent, indices = next(extents), np.asarray(part)
        if indices.size and not -extent <= int(indices.min()) <= int(indices.max()) < extent:
            raise IndexError(f"index {part} is outside axis {len(cut.ranges)} of size {extent}")
        indices = indices.astype(np.intp) % max(extent, 1)
        span = range(indices.min(), indices.max() + 1) if indices.size else range(0)
        cut.ranges.append(span)
        cut.rest.append(0 if isinstance(part, int) else indices - span.start)
    cut.is_basic &= not isinstance(part, np.ndarray)
