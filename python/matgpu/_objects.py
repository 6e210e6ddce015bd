"""MATLAB's classdef objects that are not NumPy's or Python's own, and what makes them for Rust."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Members(Mapping[str, Any]):
    """Values by name, with a helpful `KeyError`."""

    _what: str
    _members: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        try:
            return self._members[name]
        except KeyError:
            known = _listed(self._members)
            raise KeyError(f"there is no {self._what} {name!r}; there are {known}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    # A mapping would ask arrays for their truth, and have no hash.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class Object(_Members):
    """An object of a class that has no type of its own here: a mapping of its properties."""

    __module__ = "matgpu"
    _what = "property"

    def __init__(self, class_name: str, properties: dict[str, Any]) -> None:
        #: With its package.
        self.class_name = class_name
        self._members = properties

    @property
    def data(self) -> Any:
        """The array in a `gpuArray` or a `dlarray`."""
        if self.class_name == "gpuArray":
            saved = self["any"]
            return saved[1] if isinstance(saved, list) else saved.flat[1]
        if self.class_name == "dlarray":
            inner = self["Data"]
            return inner.data if isinstance(inner, Object) else inner
        raise AttributeError(f"a {self.class_name!r} object is no gpuArray or dlarray")

    def __repr__(self) -> str:
        return f"<matgpu.Object of class {self.class_name!r}, with {_listed(self)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Table(_Members):
    """A table or timetable: a mapping of its columns, which keep MATLAB's shapes.

    A timetable's row times are its first column. As for any mapping, `len` counts the columns.
    """

    __module__ = "matgpu"
    _what = "column"

    _members: dict[str, Any]
    row_count: int
    #: The name of a timetable's first column.
    row_times: str | None = None
    row_names: list[str] | None = None
    description: str = ""
    #: By name, for the columns that have any.
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)

    @property
    def class_name(self) -> str:
        """Either "table" or "timetable"."""
        return "table" if self.row_times is None else "timetable"

    def to_pandas(self) -> Any:
        """A DataFrame, indexed by the row times or row names if there are any.

        A matrix column `x` becomes `x_1`, `x_2`... and a nested table `t` becomes `t.a`, `t.b`...
        """
        from ._pandas import frame

        return frame(self)

    def __repr__(self) -> str:
        return f"<matgpu.Table of {self.row_count} rows, with {_listed(self)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Categorical:
    """An array of categories. Indexing it gives a name, or None if undefined, or a part of it."""

    __module__ = "matgpu"

    #: In MATLAB's shape: each element's position in `categories`, or -1 if it is undefined.
    codes: NDArray[np.int32]
    categories: list[str]
    ordered: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the codes."""
        return self.codes.shape

    def to_pandas(self) -> Any:
        """A `pandas.Categorical`. That has one dimension, so a matrix goes column by column."""
        from ._pandas import categorical

        return categorical(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array of the names must be made; .codes needs no copy")
        return np.asarray(np.array([*self.categories, None], object)[self.codes], dtype)

    def __getitem__(self, index: Any) -> Any:
        codes = self.codes[index]
        if np.ndim(codes) == 0:
            return None if codes < 0 else self.categories[codes]
        return Categorical(codes, self.categories, self.ordered)

    def __len__(self) -> int:
        return len(self.codes)

    def __eq__(self, other: Any) -> Any:
        """For each element, whether it has this name. An undefined one equals nothing."""
        return (np.asarray(self) == np.asarray(other, object)) & (self.codes >= 0)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        shape, kind = "x".join(map(str, self.shape)), "ordered " * self.ordered
        return f"<matgpu.Categorical {shape}, with {kind}{_listed(self.categories)}>"


def _listed(names: Any) -> str:
    most = 12
    shown = [repr(name) for name, _ in zip(names, range(most), strict=False)]
    return "[" + ", ".join(shown + [f"and {len(names) - most} more"] * (len(names) > most)) + "]"


def table(
    columns: dict[str, Any],
    row_count: int,
    has_row_times: bool,
    row_names: list[str] | None,
    notes: tuple[str, list[str], list[str]],
) -> Table:
    description, *by_column = notes
    units, descriptions = (
        {name: text for name, text in zip(columns, texts, strict=False) if text}
        for texts in by_column
    )
    row_times = next(iter(columns)) if has_row_times else None
    return Table(columns, row_count, row_times, row_names, description, units, descriptions)


def categorical(
    codes: NDArray[np.int32], shape: Sequence[int], categories: list[str], ordered: bool
) -> Categorical:
    return Categorical(codes.reshape(shape, order="F"), categories, ordered)


def time_dtype(is_datetime: bool, zone: str | None) -> np.dtype[Any]:
    """NumPy's times have no zone, but a type can carry a note."""
    if zone is not None:
        return np.dtype("M8[us]", metadata={"time_zone": zone})
    return np.dtype("M8[us]" if is_datetime else "m8[us]")


def times(counts: NDArray[np.int64], shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    """Without dimensions it is a scalar, unless that would lose the note of its zone."""
    array = counts.view(dtype).reshape(shape, order="F")
    return array if shape or dtype.metadata else array[()]


def reshaped(part: Any, shape: Sequence[int]) -> Any:
    """A loaded slice of any kind as an array of this shape, although one element came bare."""
    if isinstance(part, Categorical):
        return Categorical(part.codes.reshape(shape), part.categories, part.ordered)
    if not isinstance(part, np.ndarray):
        part = np.fromiter([part], object)
    return np.reshape(part, shape)
