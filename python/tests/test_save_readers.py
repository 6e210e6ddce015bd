"""SciPy, h5py, Octave and libmatio read what matgpu saves."""

import shutil
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import matgpu
from save_support import FORMATS, assert_holds, assert_same, numbers, random_variables

h5py = pytest.importorskip("h5py")
seeds = pytest.mark.parametrize("seed", range(8))


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def saved(folder, variables, format):
    matgpu.save(folder / "out.mat", variables, format=format, sync=False)
    return folder / "out.mat"


def each(convert, array):
    return np.fromiter(map(convert, array.flat), object, array.size).reshape(array.shape)


def structs(elements, fields):
    return elements.item() if elements.size == 1 else matgpu.StructArray(elements, fields)


def from_scipy(value):
    if scipy.sparse.issparse(value):
        return scipy.sparse.csc_array(value)
    if names := value.dtype.names:
        return structs(each(lambda row: {n: from_scipy(row[n]) for n in names}, value), names)
    if value.dtype == object:
        return each(from_scipy, value)
    return "".join(value.tolist()) if value.dtype.kind == "U" else value


def as_scipy_reads(value):
    """It takes logical arrays for bytes."""
    if isinstance(value, dict):
        return {name: as_scipy_reads(child) for name, child in value.items()}
    if isinstance(value, matgpu.StructArray):
        return matgpu.StructArray(each(as_scipy_reads, value), value.fields)
    if isinstance(value, str):
        return value
    if value.dtype == object:
        return each(as_scipy_reads, value)
    return value.astype("u1") if value.dtype == bool else value


@seeds
@pytest.mark.parametrize("format", ["6", "7"])
def test_scipy(tmp_path, format, seed):
    variables = random_variables(seed)
    path = saved(tmp_path, variables, format)
    loaded = scipy.io.loadmat(path, uint16_codec="utf-16-le")
    assert_same({name: from_scipy(loaded[name]) for name in variables}, as_scipy_reads(variables))


def test_scipy_reads_v4(tmp_path):
    sparse = scipy.sparse.csc_array([[0, 1j, 0], [2, 0, 0]])
    variables = {"x": np.array([[1, 2, 3], [4, 5, 6]], "i2"), "t": "text", "s": sparse}
    loaded = scipy.io.loadmat(saved(tmp_path, variables, "4"))
    assert_same({name: from_scipy(loaded[name]) for name in variables}, variables)


def elements_of(dataset, matlab_class):
    values = dataset[()].T
    if values.dtype.names:
        return values.copy(order="C").view(np.result_type(values.dtype[0], "c8"))
    return values.astype(bool) if matlab_class == "logical" else values


def from_h5py(node):
    """Reads by MATLAB's conventions, and insists on the types of the attributes that it gives."""
    attrs, matlab_class = node.attrs, node.attrs["MATLAB_class"].decode()
    assert attrs.get_id("MATLAB_class").dtype == f"S{len(matlab_class)}"
    fields = [name.tobytes().decode() for name in attrs.get("MATLAB_fields", [])]

    def follow(references):
        return each(lambda reference: from_h5py(node.file[reference]), references[()].T)

    if "MATLAB_empty" in attrs:
        assert (attrs["MATLAB_empty"].dtype, node.dtype) == ("u1", "u8")
        if matlab_class == "char":
            return ""
        empty = np.empty(node[()], object if matlab_class in ("cell", "struct") else matlab_class)
        return structs(empty, fields) if fields else empty
    if code := {"logical": 1, "char": 2}.get(matlab_class):
        assert (attrs["MATLAB_int_decode"], attrs["MATLAB_int_decode"].dtype) == (code, "i4")
    if "MATLAB_sparse" in attrs:
        assert (attrs["MATLAB_sparse"].dtype, node["jc"].dtype) == ("u8", "u8")
        parts = elements_of(node["data"], matlab_class), node["ir"], node["jc"]
        return scipy.sparse.csc_array(parts, (attrs["MATLAB_sparse"], len(node["jc"]) - 1))
    if matlab_class == "struct" and "MATLAB_class" in node[fields[0]].attrs:
        return {name: from_h5py(node[name]) for name in fields}
    if matlab_class == "struct":
        columns = np.frompyfunc(lambda *row: dict(zip(fields, row, strict=True)), len(fields), 1)
        return structs(columns(*(follow(node[name]) for name in fields)), fields)
    if matlab_class == "cell":
        return follow(node)
    values = elements_of(node, matlab_class)
    return values.tobytes().decode("utf-16-le") if matlab_class == "char" else values


@seeds
def test_h5py(tmp_path, seed):
    variables = random_variables(seed)
    with h5py.File(saved(tmp_path, variables, "7.3")) as file:
        assert_same({name: from_h5py(file[name]) for name in variables}, variables)


def test_h5py_finds_everything_in_deep_trees_and_may_add_to_them(tmp_path):
    large = numbers(np.random.default_rng(0), (9001, 3, 40), "f8")
    zeros = np.broadcast_to(np.uint8(0), (2**16, 5000))
    wide = {f"field_with_a_long_name_{n}": float(n) for n in range(5000)}
    path = saved(tmp_path, {"large": large, "zeros": zeros, "wide": wide, "c": [1] * 9000}, "7.3")
    assert path.read_bytes()[512:521] == b"\x89HDF\r\n\x1a\n\0"
    with h5py.File(path, "r+") as file:
        file["wide/added"] = file["added"] = 1
    with h5py.File(path) as file:
        assert (file["large"].compression, file["large"].chunks) == ("gzip", (1, 1, 4501))
        np.testing.assert_array_equal(file["large"][()].T, large)
        assert all(
            file["zeros"].id.get_chunk_info_by_coord((n, 0)).size for n in range(0, 5000, 63)
        )
        assert {name: file["wide"][name][0, 0] for name in wide} == wide
        names = file[file["wide"].attrs["MATLAB_fields"]]
        assert [name.tobytes().decode() for name in names] == list(wide)
        assert len(file["#refs#"]) == 9002
        assert file["#refs#/a"].attrs["MATLAB_class"] == b"canonical empty"


def suits_octave(value):
    """Logical sparse matrices and text beyond ASCII are left to the other readers."""
    if isinstance(value, str):
        return value.isascii()
    if isinstance(value, dict):
        return all(map(suits_octave, value.values()))
    if scipy.sparse.issparse(value):
        return value.dtype != bool
    return value.dtype != object or all(map(suits_octave, value.flat))


@pytest.mark.parametrize("format", ["6", "7"])
def test_octave_saves_again_what_it_loaded(tmp_path, format):
    values = [value for seed in range(20) for value in random_variables(seed).values()]
    variables = {f"v{n}": value for n, value in enumerate(values) if suits_octave(value)}
    script = f"load {saved(tmp_path, variables, format)}; save -v7 {tmp_path}/back.mat"
    subprocess.run([program("octave-cli"), "--norc", "--eval", script], check=True)
    assert_holds(tmp_path / "back.mat", variables)


@pytest.mark.parametrize("format", ["4", "7.3"])
def test_octave_reads_the_numbers_of_the_other_formats(tmp_path, format):
    rng = np.random.default_rng(0)
    variables = {"x": numbers(rng, (301, 203), "f8"), "z": numbers(rng, (3, 2), "c16")}
    script = f"load {saved(tmp_path, variables, format)}; save -v7 {tmp_path}/back.mat"
    subprocess.run([program("octave-cli"), "--norc", "--eval", script], check=True)
    assert_holds(tmp_path / "back.mat", variables)


@seeds
def test_libmatio_prints_the_same_from_each_format(tmp_path, seed):
    def dump(format):
        command = [program("matdump"), "-d", saved(tmp_path, variables, format), *variables]
        done = subprocess.run(command, capture_output=True, check=True)
        assert not done.stderr
        # The stored type differs, and so do the headings of an empty array's pages.
        lines = filter(bytes.strip, done.stdout.splitlines())
        return [line for line in lines if b"Data Type" not in line and b"(:,:," not in line]

    variables = random_variables(seed) | {"known": np.array([[1.5, 2], [3, 4]])}
    first, *others = map(dump, FORMATS)
    assert [line.split() for line in first[-2:]] == [[b"1.5", b"2"], [b"3", b"4"]]
    assert others == [first, first]
