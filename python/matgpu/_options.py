"""Reduces the many spellings of the arguments to the few that the native module takes."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _frameworks, _native
from ._dtypes import element_type

Names: TypeAlias = str | Iterable[str]
Order: TypeAlias = Literal["F", "C"]
Inflate: TypeAlias = Literal["auto", "cpu", "gpu"]
Framework: TypeAlias = Literal["numpy", "torch", "cupy", "jax"]
#: A path, the scalar to cast it to, and whether the type that was asked for is complex.
Wanted: TypeAlias = tuple[str, str | None, bool]


class Options(NamedTuple):
    place: tuple[str, int | None]
    layout: str
    is_row_major: bool
    threads: int | None
    inflate: str
    checksum: bool
    #: The library that gets the arrays, unless that is NumPy, whose arrays host results are.
    framework: str | None
    simplify: bool


def options(
    device: Any,
    layout: str,
    order: str,
    threads: int | None,
    inflate: str,
    checksum: bool,
    framework: str | None = None,
    simplify: bool = False,
) -> Options:
    if order not in ("F", "C"):
        raise ValueError(f'order is "F" or "C", not {order!r}')
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    if framework is None:
        where = place(device)
    else:
        where = _place_for(framework, device)
        if layout == "texture":
            raise ValueError(f'{framework} has no textures, so layout="texture" takes no framework')
    library = None if framework == "numpy" else framework
    return Options(
        where, layout, order == "C", threads, inflate, bool(checksum), library, bool(simplify)
    )


def default_device(framework: str | None, usual: str) -> str:
    return {"numpy": "cpu", "cupy": "cuda"}.get(str(framework), usual)


def _place_for(framework: str, device: Any) -> tuple[str, int | None]:
    if framework not in ("numpy", "torch", "cupy", "jax"):
        raise ValueError(f'framework is "numpy", "torch", "cupy" or "jax", not {framework!r}')
    # Importing it now spares a load that could not be handed over.
    adapter = None if framework == "numpy" else _frameworks.adapter(framework)
    if isinstance(device, str) and device == "auto":
        device = default_device(framework, "auto" if adapter and adapter.has_gpu() else "cpu")
    where = place(device)
    if framework == ("numpy" if where[0] == "cuda" else "cupy"):
        other = "cpu" if where[0] == "cuda" else "cuda"
        raise ValueError(f'{framework} has no arrays on {device!r}; use device="{other}"')
    return where


def place(device: Any) -> tuple[str, int | None]:
    """The kind of memory, and the device's number unless CUDA's current context gives it."""
    if isinstance(device, str):
        if device == "cpu":
            return device, None
        if device == "auto":
            device = "cuda" if _native.device_count() else "cpu"
    elif getattr(device, "platform", None) == "cpu":
        return "cpu", None
    # JAX's `id` counts the devices of all hosts, and CuPy's those of this one.
    number = getattr(device, "local_hardware_id", getattr(device, "id", device))
    is_number = isinstance(number, int) and getattr(device, "platform", "gpu") == "gpu"
    kind, colon, ordinal = (f"cuda:{number}" if is_number else str(device)).partition(":")
    if kind not in ("cuda", "pinned", "cpu") or (colon and not ordinal.isdecimal()):
        raise ValueError(f'device is "cuda", "cuda:N", "pinned", "cpu" or "auto", not {device!r}')
    if kind == "cpu":
        return kind, None
    if ordinal:
        return kind, int(ordinal)
    # PyTorch can change its current device without telling CUDA yet.
    torch = sys.modules.get("torch")
    return kind, torch.cuda.current_device() if torch and torch.cuda.is_initialized() else None


def names(variables: Names) -> list[str]:
    return [variables] if isinstance(variables, str) else list(dict.fromkeys(variables))


def for_each(paths: list[str], value: Any, argument: str) -> list[Any]:
    """An argument that is one value or a dict by name, as a value or None for each path."""
    if not isinstance(value, Mapping):
        return [value] * len(paths)
    if unknown := value.keys() - set(paths):
        raise KeyError(f"{argument} names {sorted(unknown)}, which are not among those loaded")
    return [value.get(path) for path in paths]


def with_casts(paths: list[str], dtype: Any) -> list[Wanted]:
    casts = for_each(paths, dtype, "dtype")
    return [
        (path, None, False) if cast is None else (path, *element_type(cast))
        for path, cast in zip(paths, casts, strict=True)
    ]


def expanded(file: _native.File, wanted: list[Wanted]) -> list[Wanted]:
    """With each pattern replaced by what it matches. A path named outright keeps its own cast."""
    named = {one[0]: one for one in wanted}
    matches = {
        path: named.get(path) or (path, *one[1:])
        for one in wanted
        for path in (file.expand(one[0]) if "*" in one[0] or "?" in one[0] else one[:1])
    }
    return list(matches.values())


def all_names(file: _native.File, dtype: Any) -> list[str]:
    """What a load that names nothing but has a `dtype` must select."""
    if not isinstance(dtype, Mapping):
        raise ValueError(
            "one dtype for a whole file would also cast its labels and indices; "
            "name the variables, or give a dict of types by name"
        )
    file.check_all_named()
    return file.names()


def stream_handle(stream: Any) -> int | None:
    """The `cudaStream_t` of a PyTorch or CuPy stream, or of anything with `__cuda_stream__`."""
    if stream is None or (isinstance(stream, int) and stream >= 0):
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"{stream!r} is not a CUDA stream")
