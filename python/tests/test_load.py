"""`load` and `load_mat_pinned`: values, options, sources and errors."""

import gc
import gzip
import io
import os
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import matgpu
from support import EXAMPLE, EXPECTED, FIXTURES, leaves, run_python, summary, without_brackets

SCIPY = scipy.io.loadmat(EXAMPLE, variable_names=["image", "volume", "kspace"])


@pytest.mark.parametrize("name", EXPECTED)
def test_every_fixture_has_its_values(name, device):
    expected = {without_brackets(path): leaf for path, leaf in EXPECTED[name]["leaves"].items()}
    for order in "FC":
        loaded = matgpu.load(FIXTURES / name, device=device, order=order)
        assert {path: summary(value) for path, value in leaves(loaded)} == expected


def test_values_have_pythons_types():
    loaded = matgpu.load(EXAMPLE, device="cpu")
    assert list(loaded) == ["image", "volume", "kspace", "mask", "scan", "graph"]
    assert loaded["scan"]["note"] == "phantom, second run"
    assert (loaded["scan"]["trials"].dtype, loaded["scan"]["trials"].shape) == (object, (1, 3))
    assert isinstance(loaded["graph"], scipy.sparse.csc_array)
    assert loaded["image"].flags.f_contiguous and loaded["image"].flags.writeable


def test_struct_arrays_and_char_matrices_keep_their_shapes(save):
    records = np.zeros((2, 3), [("n", object)])
    records["n"] = np.arange(6.0).reshape(2, 3)
    loaded = matgpu.load(save(s=records, words=np.array(["ab ", "cde"]), none=""), device="cpu")
    assert [[one["n"].item() for one in row] for row in loaded["s"]] == [[0, 1, 2], [3, 4, 5]]
    assert (loaded["words"].tolist(), loaded["none"]) == (["ab ", "cde"], "")


def test_undecoded_values_are_opaque():
    loaded = matgpu.load(FIXTURES / "quirks/plain_types.mat", device="cpu")
    opaque = [value for _, value in leaves(loaded) if isinstance(value, matgpu.Opaque)]
    assert opaque and all(value.class_name for value in opaque)


@pytest.mark.parametrize("dtype", [float, complex, bool])
def test_a_sparse_matrix_is_what_scipys_constructor_makes(save, dtype):
    dense = np.triu(np.arange(12).reshape(3, 4)).astype(dtype)
    made = scipy.sparse.csc_array(dense)
    first, second = matgpu.load(save(a=made, b=made.T), device="cpu").values()
    constructed = scipy.sparse.csc_array((first.data, first.indices, first.indptr))
    assert vars(first).keys() == vars(constructed).keys()
    first.check_format()
    assert (first.dtype, first.shape, second.shape) == (made.dtype, (3, 4), (4, 3))
    assert_array_equal((first @ second).toarray(), dense @ dense.T)


def test_a_sparse_matrix_in_a_type_that_scipy_lacks_keeps_its_parts():
    graph = matgpu.load(EXAMPLE, "graph", device="cpu", dtype="float16")["graph"]
    assert (type(graph), graph.dtype, graph.nnz) == (matgpu.Sparse, np.float16, 200)


def test_sparse_matrices_load_without_scipy():
    code = """
        import sys; sys.modules["scipy"] = None
        import matgpu
        graph = matgpu.load(sys.argv[1], device="cpu")["graph"]
        print(type(graph).__name__, graph.nnz, graph.indptr.shape)
    """
    assert run_python(code, EXAMPLE) == "Sparse 200 (100,)"


def test_pinned_arrays_are_views_that_keep_their_memory():
    corner = matgpu.load_mat_pinned(EXAMPLE)["image"][:9, :9]
    gc.collect()
    matgpu.load_mat_pinned(EXAMPLE, "volume")
    assert corner.base.base.memory in ("host-alloc", "register", "mlock")
    assert_array_equal(corner, SCIPY["image"][:9, :9])


def test_results_are_keyed_by_the_paths_asked_for(device):
    loaded = matgpu.load(EXAMPLE, ["volume(:,:,5)", "scan.trials{2}"], device=device)
    assert list(loaded) == ["volume(:,:,5)", "scan.trials{2}"]
    assert_array_equal(np.asarray(loaded["volume(:,:,5)"]), SCIPY["volume"][:, :, 4])
    assert matgpu.load(EXAMPLE, [], device=device) == {}


def test_dtype_is_one_type_or_a_dict():
    loaded = matgpu.load(EXAMPLE, ["volume", "kspace"], device="cpu", dtype=float)
    assert [array.dtype for array in loaded.values()] == [np.float64, np.complex128]
    loaded = matgpu.load(EXAMPLE, device="cpu", dtype={"volume": "i8"})
    assert_array_equal(loaded["volume"], SCIPY["volume"].astype(np.int64), strict=True)
    assert loaded["image"].dtype == np.float32


def test_layouts_show_in_the_strides(device):
    image = matgpu.load(EXAMPLE, "image", device=device, layout="padded:16", order="C")["image"]
    assert image.strides == (176 * 4, 4)
    assert_array_equal(np.asarray(image), SCIPY["image"])


@pytest.mark.parametrize(
    "make", [bytes, bytearray, memoryview, io.BytesIO, lambda b: io.BufferedReader(io.BytesIO(b))]
)
def test_bytes_and_file_objects_load(make):
    loaded = matgpu.load(make(EXAMPLE.read_bytes()), device="cpu")
    assert_array_equal(loaded["volume"], SCIPY["volume"])


def test_gzip_files_and_pipes_load():
    data = (FIXTURES / "classes_v7.mat").read_bytes()
    expected = list(matgpu.load(data, device="cpu"))
    with gzip.open(io.BytesIO(gzip.compress(data))) as zipped:
        assert list(matgpu.load(zipped, device="cpu")) == expected
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert list(matgpu.load(pipe, device="cpu")) == expected


def test_a_file_objects_own_exception_comes_through():
    class Failing(io.FileIO):
        def read(self, size=-1):
            raise ConnectionResetError("the store went away")

    with Failing(EXAMPLE) as file, pytest.raises(ConnectionResetError, match="went away"):
        matgpu.load(file, device="cpu")


def test_out_is_filled_in_place():
    stack = np.zeros((3, 121, 200), "f4")
    kspace, rate = np.zeros((63, 45), "c16"), np.zeros(())
    out = {"image": stack[1, :, :161], "kspace": kspace, "scan.rate": rate}
    assert matgpu.load(EXAMPLE, out=out, dtype={"kspace": "float64"})["kspace"] is kspace
    assert_array_equal(stack[1, :, :161], SCIPY["image"])
    assert_array_equal(kspace, SCIPY["kspace"])
    assert rate == 250 and not stack[::2].any() and not stack[:, :, 161:].any()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((161, 121), "f4"), "121x161 float32"),
        (np.zeros((121, 161), "f8"), "cast"),
        (np.zeros((121, 161), ">f4"), "byte order"),
        (np.zeros((121, 161), "f4")[::-1], "negative stride"),
        (np.broadcast_to(np.float32(0), (121, 161)), "read-only"),
    ],
)
def test_an_unfit_out_is_refused(out, message):
    with pytest.raises(ValueError, match=message):
        matgpu.load(EXAMPLE, "image", out=out)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"path": FIXTURES / "absent.mat"}, FileNotFoundError, "absent.mat"),
        ({"path": FIXTURES}, IsADirectoryError, "fixtures"),
        ({"path": FIXTURES / "not-mat/octave_text.mat"}, matgpu.MatError, "octave_text.mat"),
        ({"path": EXAMPLE.read_bytes()[:-9]}, matgpu.MatError, "truncated"),
        ({"path": FIXTURES / "bad/terabytes.mat"}, MemoryError, "TiB"),
        ({"path": 7}, TypeError, "not int"),
        ({"variables": "imgae"}, KeyError, "nearest are image"),
        ({"variables": "image(999,:)"}, ValueError, "999"),
        ({"dtype": "float32"}, ValueError, "name the variables"),
        ({"dtype": {"imgae": "float32"}}, KeyError, "imgae"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"order": "K"}, ValueError, "order"),
        ({"layout": "texture"}, ValueError, "GPU"),
        ({"device": "cuda:99"}, matgpu.CudaError, "driver|CUDA"),
    ],
)
def test_errors_are_ordinary_exceptions(arguments, error, message):
    with pytest.raises(error, match=message) as caught:
        matgpu.load(**{"path": EXAMPLE, "device": "cpu"} | arguments)
    assert type(pickle.loads(pickle.dumps(caught.value))) is error


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_stream_of_cells_is_right_or_refused(save, threads):
    rng, cells = np.random.default_rng(0), np.empty((1, 300), object)
    cells[0] = [rng.standard_normal((rows, 31)) for rows in range(1, 301)]
    data = bytearray(save(c=cells).read_bytes())
    loaded = matgpu.load(data, ["c", "c{300}(2,:)"], device="cpu", threads=threads)
    assert_array_equal(np.concatenate(loaded["c"][0]), np.concatenate(cells[0]))
    assert_array_equal(loaded["c{300}(2,:)"], cells[0, -1][1:2])
    data[len(data) // 2] ^= 1
    with pytest.raises(matgpu.MatError):
        matgpu.load(data, device="cpu", threads=threads)
