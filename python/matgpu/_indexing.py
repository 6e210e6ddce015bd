"""Splits a NumPy index into a MATLAB slice to load and an index to apply to what was loaded."""

import operator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = range | NDArray[np.intp]


@dataclass
class Cut:
    #: The 0-based indices to load along each axis.
    indices: list[Indices] = field(default_factory=list)
    #: Finishes the job on an array of `shape`.
    rest: list[Any] = field(default_factory=list)
    #: Whether `rest` only adds and drops dimensions of 1.
    is_basic: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indices))

    @property
    def subscripts(self) -> str:
        return f"({','.join(map(_subscript, self.indices))})"

    def final_shape(self) -> tuple[int, ...]:
        return tuple(np.broadcast_to(np.empty((), "V0"), self.shape)[(*self.rest,)].shape)


def cut(key: Any, shape: tuple[int, ...]) -> Cut:
    parts = [_simplified(part) for part in (key if isinstance(key, tuple) else (key,))]
    if sum(part is ... for part in parts) > 1:
        raise IndexError("an index can have only one ellipsis")
    spare = len(shape) - sum(map(_axes_taken, parts))
    # MATLAB drops trailing axes of size 1, so there are as many as the index needs.
    shape += (1,) * -spare
    result = Cut(is_basic=_keeps_axes_in_order(parts))
    for part in parts:
        start = len(result.indices)
        extents = shape[start : start + (max(spare, 0) if part is ... else _axes_taken(part))]
        if isinstance(part, slice):
            result.indices.append(range(extents[0])[part])
            result.rest.append(slice(None))
        elif part is ... or not extents:
            result.indices += map(range, extents)
            result.rest.append(part)
        else:
            for extent, indices in zip(extents, _positions(part, extents), strict=True):
                _add(result, indices, extent)
    result.indices += map(range, shape[len(result.indices) :])
    return result


def columns(key: Any, shape: tuple[int, ...]) -> tuple[str, Any]:
    """The subscripts of a sparse matrix's columns that `key` needs, and what is left of `key`."""
    parts = key if isinstance(key, tuple) else (key,)
    if not parts or (len(parts) == 1 and parts[0] is ...):
        return "", None
    if len(parts) != 2 or any(part is None for part in parts) or parts[1] is ...:
        return "", key
    rows, part = parts[0], _simplified(parts[1])
    rest: Any
    if isinstance(part, slice):
        wanted = range(shape[1])[part]
        first, last = sorted((wanted[0], wanted[-1])) if wanted else (0, -1)
        is_all = rows is ... or (isinstance(rows, slice) and rows == slice(None))
        rest = None if is_all and wanted.step == 1 else (rows, slice(None, None, wanted.step))
    else:
        indices = _within(_positions(part, shape[1:])[0], shape[1], axis=1)
        first, last = (int(indices.min()), int(indices.max())) if indices.size else (0, -1)
        rest = (rows, 0 if isinstance(part, int) else indices - first)
    return f"(:,{first + 1}:{last + 1})", rest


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


def _keeps_axes_in_order(parts: list[Any]) -> bool:
    """NumPy pairs up several lists, and moves a list's axis first if an integer stands apart."""
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) != 1:
        return not arrays
    places = [place for place, part in enumerate(parts) if isinstance(part, (int, np.ndarray))]
    return arrays[0].ndim == 1 and places[-1] - places[0] < len(places)


def _positions(part: Any, extents: tuple[int, ...]) -> tuple[Any, ...]:
    """The indices along each axis that an integer, an array of them or a mask stands for."""
    if isinstance(part, int) or part.dtype != bool:
        return (part,)
    if part.shape != extents:
        raise IndexError(f"a mask of shape {part.shape} does not fit axes of sizes {extents}")
    return tuple(part.nonzero())


def _within(part: Any, extent: int, axis: int) -> NDArray[np.intp]:
    indices = np.asarray(part)
    if indices.size and not -extent <= int(indices.min()) <= int(indices.max()) < extent:
        raise IndexError(f"index {part} is outside axis {axis} of size {extent}")
    return indices.astype(np.intp) % max(extent, 1)


def _add(cut: Cut, part: Any, extent: int) -> None:
    indices = _within(part, extent, axis=len(cut.indices))
    if isinstance(part, int):
        cut.indices.append(range(int(indices), int(indices) + 1))
        cut.rest.append(0)
    elif cut.is_basic:
        cut.indices.append(indices)
        cut.rest.append(slice(None))
    else:
        distinct, places = np.unique(indices, return_inverse=True)
        cut.indices.append(distinct)
        cut.rest.append(places.reshape(indices.shape))


def _subscript(indices: Indices) -> str:
    if len(indices) == 0:
        return "1:0"
    if isinstance(indices, range):
        return f"{indices[0] + 1}:{indices.step}:{indices[-1] + 1}"
    ends = np.flatnonzero(np.diff(indices) != 1)
    firsts, lasts = indices[np.r_[0, ends + 1]] + 1, indices[np.r_[ends, -1]] + 1
    runs = zip(firsts.tolist(), lasts.tolist(), strict=True)
    return (
        f"[{' '.join(str(first) if first == last else f'{first}:{last}' for first, last in runs)}]"
    )
