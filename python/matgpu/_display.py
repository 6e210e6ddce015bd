"""Reprs and trees. Names and text from a file are escaped, so that they stay text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._errors import MatError

if TYPE_CHECKING:
    from ._file import Variable

_MOST_LINES = 40
#: By kind, the most elements whose value is shown.
_SMALL = {"array": 8, "text": 60, "string": 1, "enumeration": 1, "datetime": 1, "duration": 1}
#: A repr must not inflate the rest of a variable only to verify it.
_QUICKLY = (("cpu", None), "linear", False, 1, "cpu", False, None, True)


class Tree(str):
    """The text of a listing, which shows as itself in a console and folds in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from html import escape

        lines = self.split("\n")
        levels = [(len(line) - len(line.lstrip(" "))) // 2 for line in lines]
        parts: list[str] = []
        unclosed: list[int] = []
        for line, level, following in zip(lines, levels, [*levels[1:], 0], strict=True):
            if following > level:
                start = "<details open>" if level == 0 else "<details>"
                parts.append(f"{start}<summary>{escape(line)}</summary>")
                unclosed.append(level)
                continue
            parts.append(f"<div>{escape(line) or ' '}</div>")
            while unclosed and unclosed[-1] >= following:
                unclosed.pop()
                parts.append("</details>")
        # Notebooks typeset what stands between dollar signs, except in a <pre>.
        return f'<pre class="matgpu-tree">{_STYLE}{"".join(parts)}</pre>'


_STYLE = (
    "<style>.matgpu-tree div, .matgpu-tree summary {padding-left: 2ch; white-space: pre}"
    ".matgpu-tree summary {list-style: outside disclosure-closed; margin-left: 2ch; padding: 0}"
    ".matgpu-tree [open] > summary {list-style-type: disclosure-open}</style>"
)


def tree(file: _native.File, depth: int | None) -> Tree:
    if depth is not None and depth < 0:
        raise ValueError(f"depth cannot be {depth}")
    text, errors = file.tree(depth)
    return Tree("\n".join([text.removesuffix("\n"), *(f"error: {error}" for error in errors)]))


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LINES} more" if len(names) > _MOST_LINES else ""
    return ", ".join(map(printable, names[:_MOST_LINES])) + more


def brief(value: Any) -> str:
    """A small value itself, and what kind of thing any other is."""
    if isinstance(value, str):
        return repr(value if len(value) <= _SMALL["text"] else value[: _SMALL["text"]] + "...")
    if isinstance(value, Mapping):
        return f"{{{listed([*map(str, value)])}}}"
    if isinstance(value, list):
        return f"list of {len(value)}"
    shape, dtype = getattr(value, "shape", None), getattr(value, "dtype", None)
    if shape is None or dtype is None:
        return repr(value)
    is_ours = isinstance(value, np.ndarray | np.generic | _native.DeviceArray)
    if not is_ours or dtype.kind not in "biufcMm" or prod(shape) > _SMALL["array"]:
        return f"{shape_text(shape)} {dtype}"
    small = np.asarray(value).squeeze()
    if not small.ndim:
        return str(small)
    return " ".join(np.array2string(small, separator=", ").split())


def _is_small(found: Any) -> bool:
    is_row = found.kind != "text" or prod(found.shape) <= found.shape[1]
    return is_row and prod(found.shape) <= _SMALL.get(found.kind, -1)


def _values(file: _native.File, paths: list[str]) -> dict[str, str]:
    """A file that is damaged or gone still has a repr."""
    try:
        loaded = file.load([(path, None, False) for path in paths], _QUICKLY) if paths else {}  # type: ignore[arg-type]
    except (MatError, OSError, Warning):
        return {}
    return {path: brief(value) for path, value in loaded.items()}


def _lines(file: _native.File, rows: Iterable[tuple[str, str, Any]], count: int) -> str:
    """A line for each name, path and description."""
    rows = list(islice(rows, _MOST_LINES))
    values = _values(file, [path for _, path, found in rows if found and _is_small(found)])
    width = max((len(printable(name)) for name, _, _ in rows), default=0)
    lines = []
    for name, path, found in rows:
        what = f"{shape_text(found.shape)} {printable(found.matlab_class)}" if found else "damaged"
        value = f" = {values[path]}" if path in values else ""
        lines.append(f"\n  {printable(name):{width}}  {what.strip()}{value}")
    more = f"\n  ... and {count - len(rows)} more" if count > len(rows) else ""
    return "".join(lines) + more


def of_file(file: _native.File) -> str:
    def row(name: str) -> tuple[str, str, Any]:
        try:
            return name, name, file.describe_deeply(name, 0)
        except (MatError, OSError):
            return name, name, None

    names = file.names()
    lines = _lines(file, map(row, names), len(names))
    return f"<matgpu.MatFile {file.name!r}, version {file.version}{lines}>"


def of_variable(variable: "Variable") -> str:
    path, kind = variable.path, variable.kind
    what = str(variable.dtype) if kind == "array" else kind
    head = f"{path!r}: {shape_text(variable.shape)} {what} of class {variable.matlab_class!r}"
    details = f" with fields {listed(variable.fields)}" if variable.fields else ""
    try:
        if isinstance(variable, Mapping):
            file = variable.file._file
            fields = zip(variable.fields, file.describe_deeply(path, 1).children, strict=False)
            rows = [(name, path + step, found) for name, (step, found) in fields]
            # A struct of thousands of empty fields lists only the others.
            details = _lines(file, rows, len(rows)) if len(rows) == len(variable) else details
        elif _is_small(variable) and (values := _values(variable.file._file, [path])):
            details = f" = {values[path]}"
    except (MatError, OSError):
        pass
    return f"<matgpu.Variable {head}{details}>"
