"""MATLAB's struct arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._display import brief, listed, printable, shape_text


class StructArray(np.ndarray[Any, np.dtype[Any]]):
    """An object array of dicts that all have the same keys. It is saved as a struct array.

    `s[0, 2]` is a dict, and `s["latency"]` an object array of that field, in the same shape.
    Make one from dicts, as in `StructArray([{"x": 1}, {"x": 2}])`. An empty one needs `fields`.
    """

    __module__ = "matgpu"
    _fields: tuple[str, ...]

    def __new__(cls, elements: Any = (), fields: Iterable[str] = ()) -> "StructArray":
        array = np.array(elements, object).view(cls)
        array._fields = tuple(fields) or getattr(elements, "_fields", ())
        array._check()
        array._fields = array.fields
        return array

    def __array_finalize__(self, source: Any) -> None:
        self._fields = getattr(source, "_fields", ())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # What a ufunc makes of dicts, such as a comparison, is no struct array.
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce__(self) -> Any:
        return type(self), (self.view(np.ndarray), self._fields)

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields, in order."""
        return tuple(self.flat[0]) if self.size else self._fields

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index not in self.fields:
            raise KeyError(f'there is no field "{index}"; there are {", ".join(self.fields)}')
        column = np.fromiter((element[index] for element in self.flat), self.dtype, self.size)
        return column.reshape(self.shape)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each element, in MATLAB's order, and 1x1 arrays as scalars.

        A field that holds only numbers is a numeric column, in which `[]` is a missing value.
        """
        import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]

        rows = self.ravel("F").tolist()
        columns = {name: _column(pd, [_scalar(row[name]) for row in rows]) for name in self.fields}
        return pd.DataFrame(columns, index=pd.RangeIndex(self.size))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.fields)

    def __repr__(self) -> str:
        most_rows, most_fields = 5, 12
        lines = [f"<matgpu.StructArray {shape_text(self.shape)} with fields {listed(self.fields)}"]
        for row in self.T.flat[:most_rows].tolist():
            shown = (f"{printable(name)}={brief(row[name])}" for name in self.fields[:most_fields])
            lines.append(", ".join(shown) + (", ..." if len(row) > most_fields else ""))
        if self.size > most_rows:
            lines.append(f"... and {self.size - most_rows} more")
        return "\n  ".join(lines) + ">"

    def _check(self) -> None:
        for element in self.flat:
            if not isinstance(element, Mapping):
                raise TypeError(f"a StructArray holds dicts, not {type(element).__name__}")
            if element.keys() != self.flat[0].keys():
                raise ValueError(
                    f"a StructArray's dicts need the same keys, not {self.fields} and "
                    f"{tuple(element)}; a list is saved as a cell array, which may mix them"
                )


def _scalar(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.flat[0] if value.size == 1 and value.dtype.kind in "biufc" else value
    is_number = hasattr(value, "item") and all(extent == 1 for extent in value.shape)
    if not is_number:
        return value
    return value.dtype.type(value.item()) if isinstance(value.dtype, np.dtype) else value.item()


def _column(pd: Any, values: list[Any]) -> Any:
    is_missing = [0 in getattr(value, "shape", ()) for value in values]
    present = [value for value, missing in zip(values, is_missing, strict=True) if not missing]
    kinds = set(map(type, present))
    if not present or not all(
        issubclass(kind, np.number | np.bool_ | int | float | complex | str) for kind in kinds
    ):
        return pd.Series(np.fromiter(values, object, len(values)), dtype=object)
    column = pd.Series(present, index=np.flatnonzero(np.logical_not(is_missing)))
    if len(present) < len(values) and column.dtype.kind in "biu":
        column = column.convert_dtypes()  # As floats, large integers would be rounded.
    return column.reindex(pd.RangeIndex(len(values)))
