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


def v7(path: Path, variables: Variables, level: int = 6, strategy: int = 0) -> None:
    """Compresses here because SciPy offers no choice of level or strategy."""
    v6(path, {})
    with path.open("ab") as file:
        for name, value in variables.items():
            plain = io.BytesIO()
            scipy.io.savemat(plain, {name: value})
            deflate = zlib.compressobj(level, strategy=strategy)
            stream = deflate.compress(plain.getbuffer()[HEADER_BYTES:]) + deflate.flush()
            file.writelines((struct.pack("=II", MI_COMPRESSED, len(stream)), stream))


@contextmanager
def create_v73(path: Path) -> Iterator[h5py.File]:
    with h5py.File(path, "w", userblock_size=512) as file:
        yield file
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(HEADER_BYTES - 4) + b"\0\2IM")


def set_class(dataset: h5py.Dataset) -> h5py.Dataset:
    names = {"float64": "double", "float32": "single", "object": "cell"}
    name = names.get(dataset.dtype.name, dataset.dtype.name)
    # Without the padding, libmatio 1.5.23 drops the name's last letter.
    dataset.attrs["MATLAB_class"] = np.array(name, f"S{len(name) + 1}")
    return dataset


def v73_plain(path: Path, variables: Variables) -> None:
    with create_v73(path) as file:
        set_class(file.create_dataset("A", data=variables["A"].T))


def v73(path: Path, variables: Variables, across: bool = False) -> None:
    """A chunk holds whole columns or, if `across`, a little of each of thousands of columns."""
    data: Array = variables["A"].T
    *pages, columns, rows = data.shape
    if across:
        width = min(columns, CHUNK_BYTES // data.itemsize)
        chunks = [width, min(rows, CHUNK_BYTES // data.itemsize // width)]
    else:
        width = min(columns, max(1, CHUNK_BYTES // (rows * data.itemsize)))
        chunks = [1] * len(pages) + [width, rows]

    def deflate(corner: Array) -> bytes:
        chunk = np.zeros(chunks, data.dtype)
        inside = data[tuple(map(slice, corner, corner + chunks))]
        chunk[tuple(map(slice, inside.shape))] = inside
        return zlib.compress(chunk.tobytes(), CHUNK_LEVEL)

    # HDF5 would deflate on one thread, which takes minutes for the largest workload.
    corners = np.array(list(np.ndindex(*-(np.array(data.shape) // -np.array(chunks))))) * chunks
    with create_v73(path) as file, ThreadPoolExecutor() as threads:
        options = {"chunks": tuple(chunks), "compression": CHUNK_LEVEL}
        dataset = set_class(file.create_dataset("A", data.shape, data.dtype, **options))
        for corner, stream in zip(corners, threads.map(deflate, corners), strict=True):
            dataset.id.write_direct_chunk(tuple(corner), stream)


def v73_cell(path: Path, variables: Variables) -> None:
    with create_v73(path) as file:
        refs = file.create_group("#refs#")
        items = enumerate(variables["A"].flat)
        row = [[set_class(refs.create_dataset(f"{n:x}", data=item.T)).ref] for n, item in items]
        set_class(file.create_dataset("A", data=row, dtype=h5py.ref_dtype))
