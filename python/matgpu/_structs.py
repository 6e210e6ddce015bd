"""MATLAB's struct arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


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
        """A DataFrame with a row for each element, in MATLAB's order, and 1x1 arrays as scalars."""
        import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]

        rows = [{name: _scalar(value) for name, value in row.items()} for row in self.ravel("F")]
        return pd.DataFrame(rows, columns=list(self.fields))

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
    is_number = getattr(value, "size", None) == 1 and value.dtype.kind in "biufc"
    return np.asarray(value).flat[0] if is_number else value
