"""Tables and categoricals as pandas's objects."""

import re
import warnings
import zoneinfo
from collections.abc import Iterator
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numpy.typing import NDArray

from ._errors import MatWarning
from ._objects import Categorical, Object, Table
from ._structs import _scalar
from ._values import Opaque, Sparse

Columns = Iterator[tuple[str, Any]]


def frame(table: Table) -> Any:
    columns = list(_columns(table, ""))
    if table.row_times is not None:
        name, times = columns.pop(0)
        index = pd.Index(times, name=name)
    elif table.row_names is not None:
        index = pd.Index(table.row_names)
    else:
        index = pd.RangeIndex(table.row_count)
    # By position, as the names of split columns may repeat others.
    result = pd.DataFrame(
        dict(enumerate(values for _, values in columns)), pd.RangeIndex(table.row_count)
    )
    result.index, result.columns = index, [name for name, _ in columns]
    notes = {name: getattr(table, name) for name in ("description", "units", "descriptions")}
    result.attrs = {name: note for name, note in notes.items() if note}
    return result


def categorical(array: Categorical) -> Any:
    return pd.Categorical.from_codes(array.codes.ravel("F"), array.categories, array.ordered)


def _columns(table: Table, prefix: str) -> Columns:
    for name, column in table.items():
        if isinstance(column, Table):
            yield from _columns(column, f"{prefix}{name}.")
            continue
        parts = _split(column, table.row_count)
        for number, part in enumerate(parts, 1):
            yield prefix + (name if len(parts) == 1 else f"{name}_{number}"), part


def _split(column: Any, rows: int) -> list[Any]:
    """One vector for each column of a matrix."""
    if isinstance(column, Categorical):
        names, ordered = column.categories, column.ordered
        return [categorical(Categorical(codes, names, ordered)) for codes in _vectors(column.codes)]
    return [_vector(vector) for vector in _vectors(_array(column, rows))]


def _vectors(array: NDArray[Any]) -> list[NDArray[Any]]:
    width = int(np.prod(array.shape[1:]))
    return list(array.reshape((len(array), width), order="F").T)


def _array(column: Any, rows: int) -> NDArray[Any]:
    if isinstance(column, Object) and column.class_name == "calendarDuration":
        return _date_offsets(column["components"], rows)
    if isinstance(column, Object) and column.class_name in ("gpuArray", "dlarray"):
        column = column.data
    if isinstance(column, str | dict | Object | Opaque | None):
        return np.fromiter([column] * rows, object, rows)
    if isinstance(column, list):
        return np.fromiter(column, object, len(column))
    array = _on_host(column)
    # A simplified value has lost its dimensions of 1.
    return array.reshape((1, -1)) if rows == 1 and array.ndim < 2 else array


def _on_host(array: Any) -> NDArray[Any]:
    array = array.scipy() if isinstance(array, Sparse) else array
    for method in ("toarray", "to_dense", "cpu", "get"):
        array = getattr(array, method)() if hasattr(array, method) else array
    return np.asarray(array)


def _vector(values: NDArray[Any]) -> Any:
    if values.dtype.names:
        return values["real"] + 1j * values["imag"]
    if values.dtype.kind == "M" and values.dtype.metadata:
        return _zoned(values.view("M8[us]"), values.dtype.metadata["time_zone"])
    if values.dtype != object or pd.api.types.infer_dtype(values) == "string":
        return values
    return np.fromiter(map(_scalar, values), object, len(values))


def _zoned(times: NDArray[np.datetime64], name: str) -> Any:
    in_utc, zone = pd.DatetimeIndex(times, tz=timezone.utc), _zone(name)
    if zone is None:
        cause = f"the time zone {name!r} is not known here"
    elif ((times < np.datetime64("0001-01-02")) | (times > np.datetime64("9999-12-30"))).any():
        cause = f"pandas has the time zone {name!r} only for the years 1 to 9999"
    else:
        return in_utc.tz_convert(zone).array
    warnings.warn(f"{cause}, so a column's times are given in UTC", MatWarning, stacklevel=2)
    return in_utc.array


def _zone(name: str) -> tzinfo | None:
    """The name is from the file, and pandas would take some names for paths."""
    if name in ("UTC", "UTCLeapSeconds"):
        return timezone.utc
    try:
        if offset := re.fullmatch(r"([+-])(\d\d?):?(\d\d)?", name):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _date_offsets(components: dict[str, Any], rows: int) -> NDArray[np.object_]:
    def offset(months: float, days: float, millis: float) -> Any:
        if not np.isfinite([months, days, millis]).all():
            return None
        return pd.DateOffset(months=int(months), days=int(days), microseconds=round(millis * 1e3))

    parts = [_on_host(components[name]) for name in ("months", "days", "millis")]
    parts = [part.reshape(rows, -1) if part.size > 1 else part for part in parts]
    # A part that is the same throughout may be stored once.
    parts = [np.zeros((rows, 1)) + (part if rows else 0) for part in parts]
    return np.asarray(np.frompyfunc(offset, 3, 1)(*parts))
