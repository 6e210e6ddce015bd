"""`open`, and the variables that it gives."""

import pickle

import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import matgpu
from support import EXAMPLE, FIXTURES, Counted

VOLUME = matgpu.load(EXAMPLE, "volume", device="cpu")["volume"]
BASIC = [
    *(s_[()], s_[...], s_[3], s_[-1, -2, -3], s_[:, :, 4], s_[..., 4:5], s_[1, ..., 2, 3]),
    *(s_[::-1, 5:30:7], s_[40:2:-9, None, :999], s_[5:5], s_[:, 99:], s_[np.int8(2), 1:2]),
    *(s_[[7, 2, 2, -1]], s_[:, 3, [0, 4, 5, 6]], s_[..., np.arange(15) % 4 == 1], s_[:, []]),
]
FANCY = [
    *(s_[3, :, [7, 2, -1]], s_[[1, 2], :, [3, 9]], s_[4, :, [[5], [0]]], s_[[], :, []], s_[True]),
    *(s_[VOLUME > 3000], s_[VOLUME[..., 7] > 3000, 2:], s_[[3], ..., [1, 1, 0]]),
]


@pytest.mark.parametrize("index", BASIC + FANCY)
def test_indexing_is_numpys(index):
    assert_array_equal(matgpu.open(EXAMPLE)["volume"][index], VOLUME[index], strict=True)


@pytest.mark.parametrize("index", BASIC)
def test_a_part_loads_to_any_device(index, device):
    part = matgpu.open(EXAMPLE)["volume"].load(index, device=device)
    assert part.shape == VOLUME[index].shape
    assert_array_equal(np.asarray(part), VOLUME[index])


@pytest.mark.parametrize("index", [s_[:, :, :, 0], s_[1, :, 2, -1, :], s_[..., 3, 4, 5, [0], 0]])
def test_trailing_axes_of_size_one_can_be_indexed(index):
    expected = VOLUME.reshape(VOLUME.shape + (1,) * (len(index) - 3 - (... in index)))[index]
    assert_array_equal(matgpu.open(EXAMPLE)["volume"][index], expected, strict=True)


@pytest.mark.parametrize(
    "index",
    [s_[:, 3:9], s_[:, 90:2:-7], s_[5:60, -4:], s_[:, [8, 2, 8]], s_[[1, 2], [2, 1]], s_[:, 4:4]],
)
def test_a_sparse_matrix_is_indexed_as_scipys(index):
    part, whole = matgpu.open(EXAMPLE)["graph"][index], matgpu.load(EXAMPLE, device="cpu")["graph"]
    assert part.shape == whole[index].shape and (part != whole[index]).sum() == 0


def test_columns_of_a_sparse_matrix_load_to_any_device(device):
    graph = matgpu.open(EXAMPLE)["graph"]
    part = graph.load(s_[:, 3:9], device=device)
    assert (part.shape, part.nnz) == ((101, 6), graph[...][:, 3:9].nnz)
    with pytest.raises(IndexError, match="whole columns"):
        graph.load(s_[3:9, :], device=device)


@pytest.mark.parametrize(
    "index", [s_[47], s_[:, -40], s_[0, 0, 0, 1], s_[[0, 47]], s_[1.5], s_[[True, False]]]
)
def test_a_bad_index_is_an_index_error(index):
    with pytest.raises(IndexError):
        matgpu.open(EXAMPLE)["volume"][index]


def test_a_file_is_a_mapping_of_descriptions():
    with matgpu.open(EXAMPLE) as file:
        assert (len(file), file.version) == (6, "5")
        assert "scan.trials{3}" in file and "scan.absent" not in file
        assert file["scan"].fields == ("note", "rate", "data", "trials")
        data = file["scan"]["data"]
    assert (data.shape, data.dtype, data.matlab_class) == ((501, 7), np.float64, "double")
    assert repr(data) == "<matgpu.Variable 'scan.data': 501x7 float64 of class 'double'>"
    assert data[0].shape == (7,)


def test_cells_text_and_sparse_matrices_can_be_indexed():
    file = matgpu.open(EXAMPLE)
    assert file["scan.trials"][0, -1].shape == (17, 5)
    assert file["scan.trials"][0, [2, 0]][0].shape == (17, 5)
    assert file["scan"][0, 0]["rate"] == 250
    assert file["scan.note"][:7] == "phantom"
    assert file["graph"][:, :10].shape == (101, 10)
    assert_array_equal(file["volume(:,:,2)"][3], VOLUME[3, :, 1])


def test_a_slice_reads_only_its_part(save):
    cube = np.arange(2**20, dtype="f8").reshape(64, 64, 256)
    with Counted(save(cube=cube, compressed=False)) as source:
        assert_array_equal(matgpu.open(source)["cube"][:, :, 100], cube[:, :, 100])
        assert_array_equal(matgpu.open(source)["cube"][:, :, [255, 0]], cube[:, :, [255, 0]])
        assert source.count < cube.nbytes / 25


def test_a_variable_survives_pickling_and_a_change_of_folder(monkeypatch):
    monkeypatch.chdir(FIXTURES)
    from_path = pickle.dumps(matgpu.open("example.mat")["volume"])
    from_bytes = pickle.dumps(matgpu.open(memoryview(EXAMPLE.read_bytes()))["volume"])
    monkeypatch.chdir("/")
    assert len(from_path) < 1000
    for pickled in (from_path, from_bytes):
        assert_array_equal(pickle.loads(pickled)[2], VOLUME[2])


def test_a_pickled_variable_refuses_a_file_that_was_rewritten(save):
    pickled = pickle.dumps(matgpu.open(save(A=np.eye(4)))["A"])
    save(A=np.ones((6, 6), np.int8))
    with pytest.raises(matgpu.MatError, match="has changed since it was opened"):
        pickle.loads(pickled)[:2]


def test_a_path_that_leads_nowhere_is_not_in_the_file():
    paths = ["scan.trials{3}", "scan.trials{9}", "scan.nothing", "nothing", 5]
    assert [path in matgpu.open(EXAMPLE) for path in paths] == [True, False, False, False, False]
