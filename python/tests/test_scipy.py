"""`loadmat`, `savemat` and `whosmat`, beside SciPy's."""

import gzip
import io
import struct
import warnings
import zlib

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatlabFunction, MatlabObject, MatReadError, MatWriteWarning, mat_struct

import matgpu
from support import EXAMPLE, FIXTURES, array_element, file_of, run_python

OPTIONS = [
    {},
    {"squeeze_me": True},
    {"simplify_cells": True},
    {"struct_as_record": False},
    {"struct_as_record": False, "squeeze_me": True},
    {"chars_as_strings": False},
    {"chars_as_strings": False, "squeeze_me": True},
    {"spmatrix": False},
]
DOUBLE, CELL, INT32, INT64 = 6, 1, 12, 14


def assert_same(got, want, path=""):
    assert type(got) is type(want), path
    if scipy.sparse.issparse(want):
        got, want = got.toarray(), want.toarray()
    if isinstance(want, np.ndarray):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), path
        assert getattr(got, "classname", None) == getattr(want, "classname", None)
    if isinstance(want, mat_struct):
        got, want = vars(got), vars(want)
    if isinstance(want, dict):
        assert list(got) == list(want), path
        pairs = {key: (got[key], want[key]) for key in want.keys() - {"__header__"}}
    elif isinstance(want, np.ndarray) and want.dtype.names:
        pairs = {name: (got[name], want[name]) for name in want.dtype.names}
    elif isinstance(want, np.ndarray) and want.dtype == object:
        pairs = {at: (got[at], want[at]) for at in np.ndindex(want.shape)}
    elif isinstance(want, list):
        pairs = dict(enumerate(zip(got, want, strict=True)))
    else:
        return np.testing.assert_array_equal(got, want, path)
    for step, pair in pairs.items():
        assert_same(*pair, f"{path}[{step}]")


def cells(*values, shape=None):
    return np.fromiter(values, object, len(values)).reshape(shape or len(values))


class Plain:
    def __init__(self):
        self.shown, self._hidden = [1, 2], 3


def variety():
    records = np.array([(1.5, "a"), (2.5, "bcd")], [("x", "f4"), ("name", "U3")])
    return {
        "number": 3,
        "flag": True,
        "half": np.float16(1.5),
        "z": 1 + 2j,
        "vector": np.arange(4, dtype="u2"),
        "listed": [[1, 2], [3, 4]],
        "ragged": [np.arange(2), np.arange(3.0)],
        "nothing": [],
        "empty": np.zeros((0, 3)),
        "cube": np.arange(24.0).reshape(2, 1, 3, 4),
        "text": "héllo",
        "letter": "x",
        "blank": "",
        "raw": b"bytes",
        "rows": ["one", "three"],
        "pages": np.array([["ab", "cd", "ef"], ["gh", "ij", "kl"]]),
        "records": records,
        "grid": np.stack([records, records]),
        "nested": {"a": {"b": cells({"c": 1}, 2.0)}, "none": {}, "s": scipy.sparse.eye_array(2)},
        "mixed": cells(1.0, {"c": 1}, "text", np.zeros((0, 0))),
        "boxed": cells(cells({"c": cells({"d": 1}, {"d": 2})})),
        "table": cells({"c": 1}, 2, 3, 4, shape=(2, 2)),
        "no_cells": np.empty((0, 2), object),
        "plain": Plain(),
        "old": MatlabObject(records.astype([("x", "O"), ("name", "O")]), "polynom"),
        "sparse": scipy.sparse.csr_array(np.eye(3) * 1j),
        "mask": scipy.sparse.csr_array(np.eye(3, dtype=bool)),
    }


def written(savemat, variables, **options):
    file = io.BytesIO()
    savemat(file, variables, **options)
    return file


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("compressed", [False, True])
def test_loadmat_and_whosmat_give_what_scipy_does(options, compressed):
    file = written(scipy.io.savemat, variety(), do_compression=compressed)
    got, want = matgpu.loadmat(file, **options), scipy.io.loadmat(file, **options)
    assert_same(got, want)
    assert got["__header__"] == want["__header__"]
    options = {name: options[name] for name in options.keys() - {"spmatrix"}}
    assert matgpu.whosmat(file, **options) == scipy.io.whosmat(file, **options)


@pytest.mark.parametrize("options", [{}, {"oned_as": "column"}, {"do_compression": True}], ids=str)
def test_savemat_writes_the_values_that_scipy_does(options):
    ours, theirs = (written(m.savemat, variety(), **options) for m in (matgpu, scipy.io))
    assert_same(matgpu.loadmat(ours), matgpu.loadmat(theirs))
    assert scipy.io.loadmat(ours)["text"].tolist() == ["héllo"]
    assert scipy.io.whosmat(ours) == scipy.io.whosmat(theirs)


@pytest.mark.parametrize("options", OPTIONS[:2] + OPTIONS[-2:], ids=str)
def test_level_4(options):
    names = ("number", "z", "vector", "listed", "text", "rows", "sparse")
    variables = {name: variety()[name] for name in names}
    want = scipy.io.loadmat(theirs := written(scipy.io.savemat, variables, format="4"), **options)
    assert_same(matgpu.loadmat(theirs, **options), want)
    assert_same(scipy.io.loadmat(written(matgpu.savemat, variables, format="4"), **options), want)
    with pytest.raises(ValueError, match="round"):
        written(matgpu.savemat, {"id": 2**53 + 1}, format="4")


def test_stored_types_empty_cells_and_globals():
    never_assigned = struct.pack("2I", 14, 0)
    empties = array_element(DOUBLE, "", (0, 0), 2, b"") + array_element(DOUBLE, "", (0, 0), 9, b"")
    data = file_of(
        array_element(DOUBLE | 0x400, "labels", (1, 3), 2, bytes([1, 2, 3])),
        array_element(CELL, "c", (1, 3), None, never_assigned + empties),
    )
    for options in [*OPTIONS, {"mat_dtype": True}, {"matlab_compatible": True}]:
        assert_same(matgpu.loadmat(data, **options), scipy.io.loadmat(io.BytesIO(data), **options))
    loaded = matgpu.loadmat(data)
    assert (loaded["labels"].dtype, loaded["__globals__"]) == ("u1", ["labels"])
    assert matgpu.loadmat(data, variable_names="c")["__globals__"] == []


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_v73_file_gives_what_its_v7_twin_does(options, tmp_path):
    variables = dict(sorted(matgpu.open(written(scipy.io.savemat, variety())).items()))
    for version in ("7", "7.3"):
        matgpu.save(tmp_path / version, variables, format=version)
    want = matgpu.loadmat(tmp_path / "7", mat_dtype=True, **options)
    assert_same(matgpu.loadmat(tmp_path / "7.3", **options), want | {"__version__": "2.0"})


def test_scipys_wrong_results_are_not_copied():
    def complex_array(matlab_class, data_type, real, imaginary):
        parts = (
            struct.pack("2I", data_type, len(p)) + p.ljust(8, b"\0") for p in (real, imaginary)
        )
        return file_of(array_element(matlab_class | 0x800, "z", (1, 1), None, b"".join(parts)))

    small = complex_array(INT32, 5, struct.pack("i", 3), struct.pack("i", 4))
    assert_same(matgpu.loadmat(small), scipy.io.loadmat(io.BytesIO(small)))
    assert matgpu.loadmat(small, mat_dtype=True)["z"].item() == 3 + 4j
    wide = complex_array(INT32, 5, struct.pack("i", 2**30 + 1), struct.pack("i", 4))
    assert matgpu.loadmat(wide)["z"].item() == 2**30 + 1 + 4j
    huge = complex_array(INT64, 12, struct.pack("q", 2**60 + 1), struct.pack("q", 4))
    assert matgpu.loadmat(huge)["z"]["real"].item() == 2**60 + 1
    emoji = written(matgpu.savemat, {"t": "a😀é"})
    assert matgpu.whosmat(emoji, chars_as_strings=False) == [("t", (1, 4), "char")]
    assert matgpu.loadmat(emoji)["t"].tolist() == ["a😀é"]
    assert matgpu.loadmat(emoji, chars_as_strings=False)["t"].tolist() == [["a", "😀", "é"]]
    with pytest.raises(ValueError, match="my name"):
        written(matgpu.savemat, {"my name": 1})


def test_names_files_and_mdict(tmp_path):
    matgpu.savemat(tmp_path / "a.mat", {"x": 1, "y": 2})
    target = {"kept": 0}
    assert matgpu.loadmat(str(tmp_path / "a"), target, variable_names=["y", "z"]) is target
    assert list(target) == ["kept", "__header__", "__version__", "__globals__", "y"]
    assert "x" not in matgpu.loadmat(tmp_path / "a.mat", variable_names=[])
    with pytest.raises(FileNotFoundError) as caught:
        matgpu.loadmat(str(tmp_path / "a"), appendmat=False)
    assert caught.value.filename == str(tmp_path / "a")
    with (tmp_path / "a.mat").open("ab") as file:
        matgpu.savemat(file, {"z": 3}, do_compression=True)
    assert [name for name, *_ in scipy.io.whosmat(tmp_path / "a.mat")] == ["x", "y", "z"]
    with gzip.open(tmp_path / "b.gz", "wb") as file:
        matgpu.savemat(file, {"x": 4})
    assert matgpu.loadmat(tmp_path / "b.gz", squeeze_me=True)["x"] == 4


def test_a_repeated_variable_gives_scipys_warning():
    one = array_element(DOUBLE, "x", (1, 1), 2, b"\1")
    with pytest.warns(scipy.io.matlab.MatReadWarning, match="more than once") as caught:
        matgpu.loadmat(file_of(one, one))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("kind", [MatReadError, ValueError, OSError, zlib.error, matgpu.MatError])
def test_a_bad_file_is_caught_by_any_clause_that_scipy_needs(kind):
    with pytest.raises(kind, match="truncated"):
        matgpu.loadmat(io.BytesIO(EXAMPLE.read_bytes()[:-100]))
    with pytest.raises(kind, match="Mat file appears to be corrupt"):
        matgpu.whosmat(io.BytesIO(bytes(200)))


def test_savemat_refuses_and_warns_as_scipy_does():
    with pytest.warns(MatWriteWarning) as caught:
        file = written(matgpu.savemat, {"_a": 1, "s": {"1b": 2, "c": 3}})
    assert len(caught) == 2
    assert matgpu.loadmat(file, simplify_cells=True)["s"] == {"c": 3}
    with pytest.raises(ValueError, match="31 characters"):
        written(matgpu.savemat, {"s": {"f" * 32: 1}})
    written(matgpu.savemat, {"s": {"f" * 63: 1}}, long_field_names=True)
    with pytest.raises(TypeError, match="Could not convert None"):
        written(matgpu.savemat, {"s": {"f": None}})
    with pytest.raises(scipy.io.matlab.MatWriteError):
        written(matgpu.savemat, {"f": MatlabFunction(np.zeros(1))})


@pytest.mark.parametrize(("gib", "version"), [(3, "5"), (4, "7.3")])
def test_savemat_turns_to_v73_only_where_scipy_would_fail(gib, version, tmp_path):
    zeros = np.broadcast_to(0.0, (1 << 17, gib << 10))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        matgpu.savemat(tmp_path / "big.mat", {"x": zeros}, do_compression=True)
    assert ["v7.3" in str(one.message) for one in caught] == [True] * (version == "7.3")
    file = matgpu.open(tmp_path / "big.mat")
    assert (file.version, file["x"].shape) == (version, zeros.shape)


def test_it_needs_no_scipy_and_importing_matgpu_imports_no_optional_library():
    code = """
        import sys
        import matgpu
        matgpu.loadmat(sys.argv[1], variable_names=["image", "scan"], simplify_cells=True)
        optional = {"scipy", "torch", "cupy", "jax", "pandas", "dask", "fsspec", "h5py"}
        assert not optional & sys.modules.keys()
        sys.modules["scipy"] = None
        loaded = matgpu.loadmat(sys.argv[2], struct_as_record=False, squeeze_me=True)
        print(isinstance(loaded["record"], matgpu.matlab.mat_struct))
    """
    assert run_python(code, EXAMPLE, FIXTURES / "classes_v7.mat") == "True"
