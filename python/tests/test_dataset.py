"""`Dataset`, and a `Loader` over one."""

import io
import json
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import matgpu
from support import EXAMPLE, FIXTURES, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
MRI = {"variables": ["k", "mask", "name"], "axis": {"k": -1, "mask": None, "name": None}}
#: Options under which a loader keeps everything, reads windows, or reads batch by batch.
ROUTES = {
    "kept": (True, {}),
    "buffered": (True, {"keep_in_memory": 0, "shuffle_buffer": 4000}),
    "direct": (False, {"keep_in_memory": 0, "shuffle_buffer": 0}),
}


def write_subjects(save, *, compressed=True, coils=(3, 3, 3, 3)):
    """Files of 5, 1, 0 and 7 slices, and all their samples."""
    rng, paths, samples = np.random.default_rng(0), [], []
    for number, slices in enumerate([5, 1, 0, 7]):
        k = rng.standard_normal((slices, coils[number], 4, 12), dtype="f4").view("c8").T
        others = {"mask": rng.random((1, 4)) < 0.5, "name": f"subject {number}"}
        stored = k[..., 0] if slices == 1 else k
        paths.append(save(f"{number}.mat", k=stored, compressed=compressed, **others))
        samples += [{"k": k[..., n], **others} for n in range(slices)]
    return paths, samples


@pytest.fixture
def subjects(save):
    return write_subjects(save)


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def cells(*contents):
    array = np.empty((1, len(contents)), object)
    for n, content in enumerate(contents):
        array[0, n] = content
    return array


def assert_same(sample, expected):
    assert sample.keys() == expected.keys()
    for name, value in sample.items():
        assert_array_equal(np.asarray(value), expected[name], strict=True)


def order_of(batches):
    return [index for batch in batches for index in batch.indices]


@pytest.mark.parametrize("axis", [3, -1])
def test_samples_are_numbered_through_the_files(subjects, device, axis):
    paths, samples = subjects
    axes = MRI["axis"] | {"k": axis}
    dataset = matgpu.Dataset(paths, MRI["variables"], axis=axes, device=device)
    for sample, expected in zip(dataset, samples, strict=True):
        assert_same(sample, expected)
    assert [dataset.locate(n) for n in (4, 5, 6, -1)] == [
        (paths[file], position) for file, position in [(0, 4), (1, 0), (3, 0), (3, 6)]
    ]
    with pytest.raises(IndexError, match="no sample 13 among 13"):
        dataset[13]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_batches_come_from_all_files(save, device, route, shuffle, order):
    paths, samples = write_subjects(save, compressed=route[0])
    options = {"batch_size": 4, "shuffle": shuffle, "order": order, "device": device, **route[1]}
    batches = list(matgpu.Loader(paths, **MRI, **options))
    assert sorted(order_of(batches)) == list(range(13))
    for batch in batches:
        assert isinstance(batch["name"], list)
        for n, index in enumerate(batch.indices):
            assert_same({name: np.asarray(own)[n] for name, own in batch.items()}, samples[index])


def test_samples_of_different_shapes_are_padded_listed_or_refused(save, device, route):
    paths, samples = write_subjects(save, compressed=route[0], coils=(3, 2, 3, 4))
    loader = {"indices": [0, 1, 2, 5, 12], "batch_size": 5, "device": device, **MRI, **route[1]}
    expected = [samples[index]["k"] for index in loader["indices"]]
    (padded,) = matgpu.Loader(paths, pad={"k": -1}, **loader)
    (listed,) = matgpu.Loader(paths, pad="none", **loader)
    assert padded.shapes["k"] == listed.shapes["k"] == [one.shape for one in expected]
    for own, alone, one in zip(np.asarray(padded["k"]), listed["k"], expected, strict=True):
        gap = [(0, 0), (0, 0), (0, 4 - one.shape[2])]
        assert_array_equal(own, np.pad(one, gap, constant_values=-1), strict=True)
        assert_array_equal(np.asarray(alone), one, strict=True)
    with pytest.raises(ValueError, match=r"1\.mat.* 6x4x2 .* 6x4x3 .*0\.mat; pad=0"):
        list(matgpu.Loader(paths, **loader))


def test_whole_files_are_padded_and_have_text(save, device):
    paths = [save(f"{n}.mat", x=np.full((n, 2), n, "u1"), name="ab" * n) for n in (1, 3)]
    options = {"variables": ["x", "name"], "batch_size": 2, "device": device}
    (batch,) = matgpu.Loader(paths, pad=9, **options)
    assert np.asarray(batch["x"])[:, :, 0].tolist() == [[1, 9, 9], [3, 3, 3]]
    assert (batch["name"], batch.shapes) == (["ab", "ababab"], {"x": [(1, 2), (3, 2)]})
    with pytest.raises(ValueError, match="uint8, which cannot hold a pad of -1"):
        list(matgpu.Loader(paths, pad=-1, **options))


def test_cells_structs_and_rows_of_text_are_samples(save, device, route):
    trials = [np.arange(2.0 * n).reshape(2, n) for n in (3, 5, 4)]
    events = np.array([[(n, "up" * n) for n in (1, 2, 3)]], [("at", object), ("kind", object)])
    eeg = {"trial": cells(*trials), "label": cells("a", "bc", "d"), "event": events}
    whole = {"graph": scipy.sparse.eye_array(3, format="csc"), "setup": {"rate": 250.0}}
    path = save(eeg=eeg, rows=np.array(["xy", "zw", "uv"]), compressed=route[0], **whole)
    axis = {"eeg.trial": 1, "eeg.label": 1, "eeg.event": 1, "rows": 0} | dict.fromkeys(whole)
    dataset = matgpu.Dataset([path, path], axis, axis=axis)
    assert_array_equal(dataset[4]["eeg.trial"], trials[1], strict=True)
    (batch,) = matgpu.Loader(
        dataset, indices=[5, 0], batch_size=2, pad=0, device=device, **route[1]
    )
    assert_array_equal(
        np.asarray(batch["eeg.trial"]), [trials[2], np.pad(trials[0], [(0, 0), (0, 1)])]
    )
    assert (batch["eeg.label"], batch["rows"]) == (["d", "a"], ["uv", "xy"])
    assert [(int(one["at"].item()), one["kind"]) for one in batch["eeg.event"]] == [
        (3, "upupup"),
        (1, "up"),
    ]
    assert (batch["setup"][1]["rate"].item(), batch["graph"][1].nnz) == (250, 3)


def test_rows_of_a_matrix_are_vectors(save, device):
    x = np.arange(12.0).reshape(4, 3)
    dataset = matgpu.Dataset(save(x=x), "x", axis=0, device=device, dtype="int16")
    assert_array_equal(np.asarray(dataset[2]["x"]), x[2].astype("i2"), strict=True)
    assert next(iter(matgpu.Loader(dataset, device=device)))["x"].dtype == np.int16
    assert next(iter(matgpu.Loader(dataset, device=device, dtype="f4")))["x"].dtype == np.float32


@pytest.mark.parametrize("kept", [0, None])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_v73_chunks_of_any_shape_give_the_same_samples(device, axis, kept):
    path = FIXTURES / "v73/chunk_shapes.mat"
    options = {"batch_size": 16, "shuffle": True, "keep_in_memory": kept, "device": device}
    for name, whole in matgpu.load(path, device="cpu").items():
        expected = np.concatenate([np.moveaxis(whole, axis, 0)] * 2)
        buffer = whole.nbytes // 2
        for batch in matgpu.Loader([path] * 2, name, axis=axis, shuffle_buffer=buffer, **options):
            assert_array_equal(np.asarray(batch[name]), expected[batch.indices], strict=True)


def test_a_source_is_anything_that_load_takes(subjects):
    paths, samples = subjects
    sources = [paths[0].read_bytes(), io.BytesIO(paths[1].read_bytes()), matgpu.open(paths[2])]
    with paths[3].open("rb") as file:
        dataset = matgpu.Dataset([*sources, file], **MRI)
        for sample, expected in zip(dataset, samples, strict=True):
            assert_same(sample, expected)
    assert dataset.locate(6)[0].name == str(paths[3])


def test_a_file_that_cannot_be_listed_is_named_or_skipped(subjects, save):
    paths, samples = subjects
    paths[0].write_bytes(b"no MAT-file")
    save("1.mat", other=1.0)
    with pytest.raises(matgpu.MatError, match=r"0\.mat.*2 of the 4 files.*skip_bad_files"):
        matgpu.Dataset(paths, **MRI)
    with pytest.warns(matgpu.MatWarning, match=r"skipped .*[01]\.mat"):
        dataset = matgpu.Dataset(paths, **MRI, skip_bad_files=True)
    skipped = [(path, type(error)) for path, error in dataset.skipped]
    assert skipped == [(paths[0], matgpu.MatError), (paths[1], KeyError)]
    assert_same(dataset[0], samples[6])


@pytest.mark.parametrize("options", [ROUTES["kept"][1], ROUTES["buffered"][1]])
def test_damaged_data_spoils_only_the_batches_of_its_file(subjects, options):
    paths, _ = subjects
    data = bytearray(paths[0].read_bytes())
    data[1500] ^= 0x55
    paths[0].write_bytes(data)
    batches, good = iter(matgpu.Loader(paths, **MRI, shuffle=True, device="cpu", **options)), []
    for _ in range(13):
        try:
            good += next(batches).indices
        except matgpu.MatError as error:
            assert "0.mat" in str(error)
    assert sorted(good) == list(range(5, 13))


@pytest.mark.parametrize(
    ("variables", "axis", "message"),
    [
        ("volume", -4, "no axis -4"),
        ("graph", 1, "sparse"),
        (["volume", "image"], 0, '121 samples along axis 0, but "volume" has 47'),
        ("scan.trials", 0, "one element"),
        ([], None, "at least one variable"),
    ],
)
def test_what_has_no_samples_is_refused(variables, axis, message):
    with pytest.raises(ValueError, match=message):
        matgpu.Dataset([EXAMPLE], variables, axis=axis)


def test_indices_choose_the_samples_and_transform_gets_each_batch(subjects):
    options = {"batch_size": 2, "device": "cpu", "transform": lambda batch: batch.indices, **MRI}
    assert list(matgpu.Loader(subjects[0], indices=[9, 2, 2, -1], **options)) == [[9, 2], [2, 12]]
    assert list(matgpu.Loader(subjects[0], indices=[], shuffle=True, **options)) == []
    with pytest.raises(IndexError, match="no sample 13"):
        matgpu.Loader(subjects[0], indices=[13], **options)
    with pytest.raises(TypeError, match="integers"):
        matgpu.Loader(subjects[0], indices=[True, False], **options)


@pytest.mark.parametrize("taken", [0, 1, 3, 4])
def test_a_loader_resumes_exactly(save, route, taken):
    dataset = matgpu.Dataset(write_subjects(save, compressed=route[0])[0], **MRI)

    def make(**options):
        options = {"batch_size": 2, "shuffle": True, "rank": 1, "world_size": 2, **options}
        return matgpu.Loader(dataset, device="cpu", **route[1], **options)

    steady, first, second = make(), make(rank=0), make()
    expected = [batch.indices for _ in range(3) for batch in steady][4 + taken :]
    list(first)
    list(zip(range(taken), first, strict=False))
    state = json.loads(json.dumps(first.state_dict()))
    second.load_state_dict(state)
    assert second.state_dict() == state
    resumed = []
    for epoch in range(second.epoch, 3):
        second.set_epoch(epoch)
        resumed += [batch.indices for batch in second]
    assert resumed == expected
    with pytest.raises(ValueError, match="other batches"):
        make(seed=1).load_state_dict(state)


def test_threads_forks_and_pickles_share_a_dataset(subjects, save, monkeypatch):
    paths, samples = subjects
    monkeypatch.chdir(paths[0].parent)
    dataset = matgpu.Dataset([path.name for path in paths], **MRI)
    monkeypatch.chdir("/")
    with ThreadPoolExecutor(4) as threads:
        for sample, expected in zip(
            threads.map(dataset.__getitem__, range(13)), samples, strict=True
        ):
            assert_same(sample, expected)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(dataset[9], samples[9])
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    pickled = pickle.dumps(dataset)
    assert_same(pickle.loads(pickled)[9], samples[9])
    save("3.mat", k=np.ones((2, 2, 2, 2)), mask=1, name="new")
    with pytest.raises(matgpu.MatError, match="no longer have the samples"):
        pickle.loads(pickled)


def test_many_files_need_few_descriptors(save):
    code = """
        import resource, sys, matgpu
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        dataset = matgpu.Dataset([sys.argv[1]] * 300, "x", axis=1)
        for kept in (0, None):
            options = {"batch_size": 200, "shuffle": True, "keep_in_memory": kept}
            print(sum(b["x"].sum() for b in matgpu.Loader(dataset, device="cpu", **options)))
    """
    assert run_python(code, save(x=np.ones((5000, 2)), compressed=False)) == "3000000.0\n3000000.0"


def test_an_order_that_would_not_fit_is_a_memory_error(save):
    code = """
        import resource, sys, matgpu
        loader = matgpu.Loader(sys.argv[1], "x", axis=1, shuffle=True, device="cpu")
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        try:
            iter(loader)
        except MemoryError as error:
            print(error)
    """
    assert "order of the samples" in run_python(code, save(x=np.zeros((0, 300_000_000))))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_pytorch_splits_and_loads_a_dataset(torch, subjects, context):
    paths, samples = subjects
    part, _ = torch.utils.data.random_split(matgpu.Dataset(paths, **MRI), [9, 4])
    options = {"num_workers": 1, "multiprocessing_context": context, "timeout": 120}
    theirs = list(torch.utils.data.DataLoader(part, 4, **options))
    ours = list(matgpu.Loader(part, batch_size=4, device="cpu"))
    assert order_of(ours) == part.indices
    for own, other in zip(ours, theirs, strict=True):
        assert_array_equal(other["k"], [samples[index]["k"] for index in own.indices])
        assert own["name"] == other["name"]


def test_the_mri_example_learns_on_two_ranks(torch):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *torchrun, FIXTURES.parent / "examples/mri.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    shares = re.findall(r"(\d+)% of the quick scan's error", done.stdout)
    assert len(shares) == 10 and int(shares[-1]) < 85
