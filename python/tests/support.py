"""The fixture files, their right answers, and ways to run Python apart from the tests."""

import io
import json
import struct
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse

import matgpu

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
EXAMPLE = FIXTURES / "example.mat"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def leaves(variables, prefix=""):
    """Everything but cells and structs, by MATLAB's path."""
    for name, value in variables.items():
        path = prefix + name
        if isinstance(value, dict):
            yield from leaves(value, f"{path}.")
        elif isinstance(value, np.ndarray) and value.dtype == object:
            yield from leaves(
                {f"{{{n}}}": item for n, item in enumerate(value.ravel("F"), 1)}, path
            )
        else:
            yield path, value


def without_brackets(path):
    """Python's values do not tell a struct array from a cell array of structs."""
    return path.replace("(", "{").replace(")", "}")


def summary(value):
    """A leaf as expected.json describes it."""
    if isinstance(value, matgpu.Opaque):
        return {"kind": "opaque", "class": value.class_name}
    if isinstance(value, str):
        return {"kind": "text", "rows": [value] if value else []}
    if isinstance(value, matgpu.Sparse):
        value = value.scipy()
    if scipy.sparse.issparse(value):
        parts = value.indptr.astype("i8"), value.indices.astype("i8"), value.data
        facts = {"kind": "sparse", "nnz": value.nnz}
    else:
        value = np.asarray(value)
        if value.dtype.kind == "U":
            return {"kind": "text", "rows": value.ravel("F").tolist()}
        parts, facts = [value], {"kind": "dense"}
    return facts | {
        "dtype": f"complex-{value.dtype[0]}" if value.dtype.names else value.dtype.name,
        "shape": list(value.shape),
        "adler32": zlib.adler32(b"".join(part.tobytes("F") for part in parts)),
    }


def array_element(matlab_class, name, shape, data_type, data):
    """A Level 5 array. Without a `data_type`, `data` is its remaining elements."""

    def element(kind, payload):
        return struct.pack("2I", kind, len(payload)) + payload + bytes(-len(payload) % 8)

    head = element(6, struct.pack("2I", matlab_class, 0))
    head += element(5, struct.pack(f"{len(shape)}i", *shape)) + element(1, name.encode())
    return element(14, head + (data if data_type is None else element(data_type, data)))


def file_of(*arrays):
    return b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + b"".join(arrays)


def run_python(code, *arguments):
    """What `code` prints in a new interpreter, where it must succeed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Counted(io.FileIO):
    """A file that counts the bytes read from it."""

    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data
