"""`simplify`, `framework` and `device="auto"`, and copies of device arrays."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import matgpu
from conftest import has_gpu
from support import EXAMPLE, FIXTURES

X = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture
def small(tmp_path):
    events = matgpu.StructArray([{"t": 1.0, "kind": "a"}, {"t": 2.0, "kind": "b"}])
    variables = {
        "s": {"rate": 128.0, "id": np.uint64(2**63 + 1), "on": True, "z": 1j, "event": events},
        "row": np.arange(3, dtype="f4"),
        "column": np.arange(3, dtype="i2")[:, None],
        "none": None,
        "x": X,
        "names": ["a", "bc"],
        "one": [np.float32(0.5)],
        "grid": np.full((2, 2), 1.0, object),
        "sparse": scipy.sparse.csc_array(X.astype("f8")),
    }
    matgpu.save(tmp_path / "small.mat", variables)
    return tmp_path / "small.mat"


def test_simplify(small, device):
    loaded = matgpu.load(small, device=device, simplify=True)
    events = [{"t": 1.0, "kind": "a"}, {"t": 2.0, "kind": "b"}]
    assert loaded["s"] == {"rate": 128.0, "id": 2**63 + 1, "on": True, "z": 1j, "event": events}
    assert [*map(type, loaded["s"].values())] == [float, int, bool, complex, list]
    shapes = [loaded[name].shape for name in ("row", "column", "none", "x", "grid")]
    assert shapes == [(3,), (3,), (0,), (3, 4), (2, 2)]
    assert np.asarray(loaded["column"]).tolist() == [0, 1, 2]
    assert (loaded["names"], loaded["one"], loaded["grid"].tolist()[0]) == (
        ["a", "bc"],
        [0.5],
        [1, 1],
    )
    file, options = matgpu.open(small), {"device": device, "simplify": True}
    assert file["s.event.t"].load(**options) == [1.0, 2.0]
    assert file["s.event(1)(:)"].load(**options) == events[:1]
    assert file["x"].load(np.s_[1, 2], **options) == 6.0
    assert np.asarray(file["x"].load(np.s_[:, 2:3], **options)).tolist() == [2, 6, 10]


def test_simplify_brings_thousands_of_numbers_to_the_host(save, device):
    path = save(c=np.fromiter(map(float, range(10_000)), object))
    assert matgpu.load(path, device=device, simplify=True)["c"] == list(range(10_000))


def test_simplify_applies_within_each_sample(save, device):
    paths = [save(f"{n}.mat", label=float(n), v=np.arange(n + 1.0), x=X) for n in range(3)]
    dataset = matgpu.Dataset(paths, ["label", "v", "x"], simplify=True, device=device)
    assert (dataset[2]["label"], dataset[2]["v"].shape, dataset[2]["x"].shape) == (2, (3,), (3, 4))
    first, *_ = matgpu.Loader(dataset, batch_size=3, device=device, pad={"v": -1})
    assert np.asarray(first["label"]).tolist() == [0, 1, 2]
    assert np.asarray(first["v"]).tolist() == [[0, -1, -1], [0, 1, -1], [0, 1, 2]]
    assert (first.shapes["v"], first["x"].shape) == ([(1,), (2,), (3,)], (3, 3, 4))
    first, *_ = matgpu.Loader(dataset, device=device, pad={"v": -1})
    assert first["v"].shape == (1, 1)
    first, *_ = matgpu.Loader(dataset, batch_size=3, device=device, pad={"v": "none"})
    assert (first["v"][0], first["v"][2].shape, first.shapes["v"][2]) == (0, (3,), (3,))


def test_auto_is_the_gpu_if_there_is_one():
    image = matgpu.load(EXAMPLE, "image", device="auto")["image"]
    assert isinstance(image, matgpu.DeviceArray if has_gpu() else np.ndarray)
    for device in ("auto", None):
        image = matgpu.load(EXAMPLE, "image", device=device, framework="numpy")["image"]
        assert isinstance(image, np.ndarray)
    if not has_gpu():
        with pytest.raises(matgpu.CudaError, match='device="cpu"'):
            matgpu.load(EXAMPLE)


def test_wrong_frameworks():
    with pytest.raises(ValueError, match="not 'pytorch'"):
        matgpu.load(EXAMPLE, framework="pytorch")
    with pytest.raises(ValueError, match='device="cpu"'):
        matgpu.load(EXAMPLE, framework="numpy", device="cuda")
    with pytest.raises(ValueError, match="no textures"):
        matgpu.load(EXAMPLE, framework="numpy", layout="texture")


def on_host(array):
    if hasattr(array, "to_dense"):
        return array.to_dense().cpu().numpy()
    array = array.todense() if hasattr(array, "todense") else array
    return array.get() if hasattr(array, "get") else np.asarray(array)


ON_GPU = [pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in ("torch", "cupy", "jax")]
ON_HOST = [
    ("torch", "cpu"),
    ("torch", "pinned"),
    ("torch", "auto"),
    ("jax", "cpu"),
    ("jax", "auto"),
]


@pytest.mark.parametrize(("framework", "place"), ON_HOST + ON_GPU)
def test_a_framework_gets_its_own_arrays_everywhere(request, small, framework, place):
    library = request.getfixturevalue(framework)
    kind = getattr(library, {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}[framework])
    options = {"framework": framework, "device": place}
    loaded, dataset = matgpu.load(small, **options), matgpu.Dataset(small, "x", axis=0, **options)
    results = [
        (loaded["x"], X),
        (loaded["s"]["event"][0, 1]["t"], [[2.0]]),
        (loaded["none"], np.zeros((0, 0))),
        (matgpu.load(small, simplify=True, **options)["column"], [0, 1, 2]),
        (matgpu.open(small)["x"].load(np.s_[1], **options), X[1]),
        (matgpu.open(small)["x"].load(np.s_[1, 2], **options), X[1, 2]),
        (pickle.loads(pickle.dumps(dataset))[2]["x"], X[2]),
        (next(iter(matgpu.Loader(dataset, batch_size=3, device=place)))["x"], X),
    ]
    for got, want in results:
        assert isinstance(got, kind)
        assert (tuple(got.shape), on_host(got).tolist()) == (
            np.shape(want),
            np.asarray(want).tolist(),
        )
    is_on_gpu = place == "cuda" or (place == "auto" and has_gpu())
    assert ("cuda" in str(loaded["x"].device).lower()) == is_on_gpu
    assert on_host(loaded["sparse"]).tolist() == X.tolist()


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_types_that_numpy_lacks_reach_a_framework(request, tmp_path, framework, device):
    library = request.getfixturevalue(framework)
    pairs = np.array([[(1, 2), (3, 4)]], [("real", "i2"), ("imag", "i2")])
    matgpu.save(tmp_path / "a.mat", {"x": X, "z": pairs})
    loaded = matgpu.load(
        tmp_path / "a.mat", dtype={"x": "bfloat16"}, framework=framework, device=device, order="C"
    )
    assert loaded["x"].dtype == getattr(library, "numpy", library).bfloat16
    assert (loaded["x"].tolist(), loaded["z"].tolist()) == (X.tolist(), [[[1, 2], [3, 4]]])


def test_jax_narrows_nothing_in_silence(jax, small):
    options = {"framework": "jax", "device": "cpu"}
    jax.config.update("jax_enable_x64", False)
    try:
        with pytest.warns(matgpu.MatWarning, match="jax_enable_x64"):
            matgpu.load(small, "s.rate", **options)
        with pytest.raises(ValueError, match="wrap"):
            matgpu.load(small, "s.id", **options)
        assert matgpu.load(small, "s.rate", dtype="float32", **options)["s.rate"] == 128
    finally:
        jax.config.update("jax_enable_x64", True)


@pytest.mark.gpu
@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
@pytest.mark.parametrize("options", [{}, {"order": "C"}, {"layout": "pitched"}, {"simplify": True}])
def test_a_device_array_can_be_copied_and_pickled(how, options):
    loaded = matgpu.load(FIXTURES / "classes_v7.mat", **options).values()
    arrays = [array for array in loaded if isinstance(array, matgpu.DeviceArray)]
    arrays.append(matgpu.open(EXAMPLE)["volume"].load(np.s_[2, :, :], **options))
    arrays.append(
        next(iter(matgpu.Loader(EXAMPLE, "volume", axis=2, batch_size=3, order="F")))["volume"]
    )
    for array in arrays:
        other = how(array)
        assert (other.shape, other.dtype, other.device) == (array.shape, array.dtype, array.device)
        assert other.numpy().tobytes() == array.numpy().tobytes()
        assert other.ptr != array.ptr or not array.size


def test_objects_are_simplified_too():
    path, names = FIXTURES / "objects/v7.mat", ["days", "dates", "T", "net.Layers(:).Name"]
    loaded = matgpu.load(path, names, device="cpu", simplify=True)
    assert (loaded["days"], loaded["dates"].shape) == (["Fri", "Mon", "Mon"], (4,))
    plain = matgpu.load(path, ["T", "net.Layers(2).Name"], device="cpu")
    assert loaded["net.Layers(:).Name"][1] == plain["net.Layers(2).Name"]
    squeezed = matgpu.loadmat(path, variable_names="T", simplify_cells=True)["T"]
    for table in (loaded["T"], squeezed):
        assert table["lap"].shape == (4,)
        assert table.to_pandas().equals(plain["T"].to_pandas())
    assert list(matgpu.open(path)["T"].keys()) == list(plain["T"])
