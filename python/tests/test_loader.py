"""`Loader`. The Rust tests cover its schedule in depth."""

import re
import runpy
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matgpu
from support import FIXTURES, run_python


def order_of(loader):
    return [index for batch in loader for index in batch.indices]


@pytest.mark.parametrize("order", "CF")
def test_batches_stack_the_files(samples, device, order):
    paths, stack = samples
    options = {"batch_size": 4, "shuffle": True, "order": order, "dtype": {"label": "int64"}}
    loader = matgpu.Loader(paths, ["x", "label"], device=device, **options)
    batches = list(loader)
    assert [len(batch["x"]) for batch in batches] == [4, 4, 3] and len(loader) == 3
    for batch in batches:
        assert batch["x"].strides[1:] == ((48, 12, 4) if order == "C" else (4, 20, 80))
        assert_array_equal(np.asarray(batch["x"]), stack[batch.indices], strict=True)
        labels = np.array(batch.indices).reshape(-1, 1, 1)
        assert_array_equal(np.asarray(batch["label"]), labels, strict=True)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("keep_in_memory", [0, 2**20])
def test_batches_run_along_an_axis(save, device, compressed, keep_in_memory):
    x, y = np.arange(330.0).reshape(5, 6, 11), np.arange(22.0).reshape(11, 2)
    path = save(x=x, y=y, compressed=compressed)
    options = {"batch_size": 4, "shuffle": True, "keep_in_memory": keep_in_memory}
    loader = matgpu.Loader(path, ["x", "y"], axis={"x": -1, "y": 0}, device=device, **options)
    assert loader.sample_count == 11
    for batch in loader:
        assert_array_equal(np.asarray(batch["x"]), np.moveaxis(x, -1, 0)[batch.indices])
        assert_array_equal(np.asarray(batch["y"]), y[batch.indices])


def test_batches_cut_across_v73_chunks(device):
    file = matgpu.open(FIXTURES / "v73/chunk_shapes.mat")
    for name, variable in file.items():
        options = {"batch_size": 7, "shuffle": True, "keep_in_memory": 0, "device": device}
        batch = next(iter(matgpu.Loader(file, name, axis=1, **options)))
        expected = np.moveaxis(variable[...], 1, 0)[batch.indices]
        assert_array_equal(np.asarray(batch[name]), expected)


def test_each_pass_is_a_new_epoch_that_can_be_repeated(samples):
    loader = matgpu.Loader(
        samples[0], "x", batch_size=3, shuffle=True, seed=np.int8(5), device="cpu"
    )
    first, second = order_of(loader), order_of(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(11))
    loader.set_epoch(1)
    assert order_of(loader) == second


def test_ranks_share_the_samples(samples):
    shares = [
        order_of(matgpu.Loader(samples[0], "x", batch_size=2, device="cpu", rank=r, world_size=3))
        for r in range(3)
    ]
    assert shares == [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8]]


def test_the_rank_comes_from_torch_distributed(samples, torch):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=4)
    try:
        assert order_of(matgpu.Loader(samples[0], "x", device="cpu")) == [1, 5, 9]
    finally:
        torch.distributed.destroy_process_group()


def test_a_bad_file_is_named(samples, save, device):
    paths, _ = samples
    save("5.mat", x=np.zeros((4, 5, 3), "f4"))
    paths[7].write_bytes(paths[7].read_bytes()[:200])
    paths[9].unlink()
    batches = iter(matgpu.Loader(paths, "x", batch_size=2, device=device))
    assert [next(batches).indices, next(batches).indices] == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match=r"5\.mat.* 4x5x3 float32, but it is 5x4x3 float32 in"):
        next(batches)
    with pytest.raises(matgpu.MatError, match=r"7\.mat"):
        next(batches)
    with pytest.raises(FileNotFoundError, match=r"9\.mat"):
        next(batches)


def test_an_empty_first_file_does_not_hide_the_others_data(save):
    paths = [save("0.mat", x=np.zeros((0, 0))), save("1.mat", x=np.ones((2, 2)))]
    with pytest.raises(ValueError, match=r"1\.mat.* 2x2 float64, but it is 0x0"):
        list(matgpu.Loader(paths, "x", device="cpu"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "at least 1"),
        ({"prefetch": -1}, "prefetch"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"world_size": 2}, "needs a rank"),
        ({"pad": "zero"}, "pad is the number"),
    ],
)
def test_wrong_options_are_refused(samples, options, message):
    with pytest.raises(ValueError, match=message):
        matgpu.Loader(samples[0], "x", device="cpu", **options)


def test_memory_is_flat_over_epochs_that_end_or_are_abandoned(save):
    code = """
        import resource, sys, matgpu
        loader = matgpu.Loader([sys.argv[1]] * 40, "x", batch_size=4, device="cpu")
        peaks = []
        for _ in range(20):
            next(iter(loader))
            for batch in loader:
                pass
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
        print(peaks[-1] - peaks[0])
    """
    # One leaked batch for each epoch would add 76 MiB.
    assert int(run_python(code, save(x=np.ones((512, 256))))) < 32


def test_the_training_example_learns(torch, capsys):
    example = runpy.run_path(str(FIXTURES.parent / "examples/train.py"))
    with mock.patch("sys.argv", ["train.py"]):
        example["main"]()
    assert int(re.findall(r"(\d+)% right", capsys.readouterr().out)[-1]) > 90
