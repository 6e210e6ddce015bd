"""`Variable.to_dask`, on a cluster of worker processes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matgpu
from support import FIXTURES, Counted

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
CUBE = np.random.default_rng(0).standard_normal((30, 40, 50))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(processes=True, **options) as cluster, cluster.get_client() as c:
        yield c


@pytest.mark.parametrize("compressed", [False, True])
def test_workers_load_the_blocks(client, save, compressed):
    variable = matgpu.open(save(s={"cube": CUBE}, compressed=compressed))["s.cube"]
    with dask.config.set({"array.chunk-size": 30 * 40 * 7 * 4}):
        array = variable.to_dask(dtype="float32")
    assert array.chunksize == (30, 40, 7)
    assert_array_equal(client.compute(array).result(), CUBE.astype("f4"), strict=True)
    assert_array_equal(
        client.compute(array[3, ::-2, 9:30]).result(), CUBE[3, ::-2, 9:30].astype("f4")
    )


def test_blocks_are_whole_chunks_of_the_file(client):
    variables = matgpu.open(FIXTURES / "v73/chunk_shapes.mat").values()
    chunked = [one for one in variables if one.chunk_shape and one.chunk_shape < one.shape]
    assert chunked
    for variable in chunked:
        with dask.config.set({"array.chunk-size": variable.size * variable.dtype.itemsize // 3}):
            array = variable.to_dask()
        assert array.npartitions > 1
        for sizes, chunk in zip(array.chunks, variable.chunk_shape, strict=True):
            assert all(size % chunk == 0 for size in sizes[:-1])
        assert_array_equal(client.compute(array).result(), variable[...])


def test_the_blocks_of_a_v7_variable_load_independently(save):
    cube = np.random.default_rng(0).standard_normal((100, 100, 200))
    path = save(cube=cube)
    with Counted(path) as source:
        array = matgpu.open(source)["cube"].to_dask((100, 100, 20))
        assert_array_equal(array.max(axis=0).compute(scheduler="threads"), cube.max(axis=0))
        assert source.count < 3 * path.stat().st_size
        source.count = 0
        assert_array_equal(array.blocks[0, 0, 7].compute(scheduler="threads"), cube[..., 140:160])
        assert source.count < path.stat().st_size / 4


def test_the_name_follows_the_file(save):
    def name():
        return matgpu.open(path)["cube"].to_dask().name

    path = save(cube=CUBE)
    before = name()
    assert name() == before
    save(cube=CUBE + 1)
    assert name() != before


def test_a_workers_error_reaches_the_client(client, save):
    path = save(cube=CUBE)
    array = matgpu.open(path)["cube"].to_dask()
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(matgpu.MatError, match=r"file\.mat"):
        client.compute(array).result()


def test_a_slice_is_cut_into_blocks(save):
    array = matgpu.open(save(cube=CUBE, compressed=False))["cube(1:4,:,:)"].to_dask((2, 40, 50))
    assert_array_equal(array.compute(), CUBE[:4])


def test_a_slice_of_fewer_dimensions_is_cut_by_default():
    variable = next(iter(matgpu.open(FIXTURES / "v73/chunk_shapes.mat").values()))
    column = variable.file[variable.path + "(:)"]
    assert_array_equal(column.to_dask().compute()[:, 0], variable[...].ravel(order="F"))
