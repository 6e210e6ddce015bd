"""Save variables in each MAT version."""

import io
import struct
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from arrays import Array, Variables

HEADER_BYTES = 128
MI_COMPRESSED = 15
# What MATLAB uses for v7.3.
CHUNK_BYTES, CHUNK_LEVEL = 65536, 3


def v4(path: Path, variables: Variables) -> None:
    scipy.io.savemat(path, variables, format="4")


def v6(path: Path, variables: Variables) -> None:
    scipy.io.savemat(path, variables)


def deflate_in_parts(data: memoryview, level: int, strategy: int) -> list[bytes]:
    """One zlib stream. Each thread's part starts with the history of the one before."""
    step, history = 8 << 20, 32 << 10

    def deflate(start: int) -> bytes:
        before = data[max(0, start - history) : start]
        raw = zlib.compressobj(level, wbits=-15, strategy=strategy, zdict=before)
        ending = zlib.Z_FINISH if start + step >= len(data) else zlib.Z_SYNC_FLUSH
        return raw.compress(data[start : start + step]) + raw.flush(ending)

    with ThreadPoolExecutor() as threads:
        parts = threads.map(deflate, range(0, len(data), step))
        return [b"\x78\x9c", *parts, struct.pack(">I", zlib.adler32(data))]


def v7(path: Path, variables: Variables, level: int = 6, strategy: int = 0) -> None:
    """Compresses here because SciPy offers no choice of level or strategy, and takes one core."""
    v6(path, {})
    with path.open("ab") as file:
        for name, value in variables.items():
            plain = io.BytesIO()
            scipy.io.savemat(plain, {name: value})
            parts = deflate_in_parts(plain.getbuffer()[HEADER_BYTES:], level, strategy)
            file.writelines([struct.pack("=II", MI_COMPRESSED, sum(map(len, parts))), *parts])


@contextmanager
def create_v73(path: Path) -> Iterator[h5py.File]:
    with h5py.File(path, "w", userblock_size=512) as file:
        yield file
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(HEADER_BYTES - 4) + b"\0\2IM")


def set_class(dataset: h5py.Dataset) -> h5py.Dataset:
    names = {"float64": "double", "float32": "single", "object": "cell"}
    scalar = dataset.dtype["real"] if dataset.dtype.names else dataset.dtype
    name = names.get(scalar.name, scalar.name)
    # Without the padding, libmatio 1.5.23 drops the name's last letter.
    dataset.attrs["MATLAB_class"] = np.array(name, f"S{len(name) + 1}")
    return dataset


def v73_plain(path: Path, variables: Variables) -> None:
    with create_v73(path) as file:
        set_class(file.create_dataset("A", data=variables["A"].T))


def chunk_shape(data: Array, across: bool) -> list[int]:
    """A chunk holds whole columns or, if `across`, a little of each of thousands of columns."""
    chunks, room = [], CHUNK_BYTES // data.itemsize
    for extent in data.shape if across else data.shape[::-1]:
        chunks.append(max(1, min(extent, room)))
        room //= extent
    return chunks if across else chunks[::-1]


def add_deflated(group: h5py.Group, name: str, array: Array, across: bool = False) -> h5py.Dataset:
    data = np.ascontiguousarray(array.T)
    if data.dtype.kind == "c":
        data = data.view([(part, data.real.dtype) for part in ("real", "imag")])
    chunks = chunk_shape(data, across)

    def deflate(corner: Array) -> bytes:
        chunk = np.zeros(chunks, data.dtype)
        inside = data[tuple(map(slice, corner, corner + chunks))]
        chunk[tuple(map(slice, inside.shape))] = inside
        return zlib.compress(chunk.tobytes(), CHUNK_LEVEL)

    # HDF5 would deflate on one thread, which takes minutes for the largest workload.
    corners = np.array(list(np.ndindex(*-(np.array(data.shape) // -np.array(chunks))))) * chunks
    options = {"chunks": tuple(chunks), "compression": CHUNK_LEVEL}
    dataset = set_class(group.create_dataset(name, data.shape, data.dtype, **options))
    with ThreadPoolExecutor() as threads:
        for corner, stream in zip(corners, threads.map(deflate, corners), strict=True):
            dataset.id.write_direct_chunk(tuple(corner), stream)
    return dataset


def v73(path: Path, variables: Variables, across: bool = False) -> None:
    with create_v73(path) as file:
        add_deflated(file, "A", variables["A"], across)


def v73_cell(path: Path, variables: Variables) -> None:
    """MATLAB compresses no small array."""
    with create_v73(path) as file:
        refs = file.create_group("#refs#")

        def add(name: str, item: Array) -> h5py.Dataset:
            if item.nbytes > 4096:
                return add_deflated(refs, name, item)
            return set_class(refs.create_dataset(name, data=item.T))

        row = [[add(f"{n:x}", item).ref] for n, item in enumerate(variables["A"].flat)]
        set_class(file.create_dataset("A", data=row, dtype=h5py.ref_dtype))
