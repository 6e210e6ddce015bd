"""Sharing a card and a process with a training job."""

import gc
import os
import threading
import time

import numpy as np
import pytest

import matgpu
from support import EXAMPLE

pytestmark = pytest.mark.gpu

MIB = 1 << 20
#: About a second of `torch.cuda._sleep`.
SECOND = 2_000_000_000


@pytest.fixture
def large(save):
    """A file with 64 MiB of ones in `x`, and a `label`."""
    return save(compressed=False, x=np.ones((4096, 4096), "f4"), label=7.0)


def churn(path):
    """Loads, lends and drops memory of every kind."""
    for device in ("cuda", "pinned"):
        for file in (path, EXAMPLE):
            for array in matgpu.load(file, device=device, inflate="gpu").values():
                if isinstance(array, matgpu.DeviceArray):
                    assert array.ptr and array.numpy().shape == array.shape
    matgpu.load(EXAMPLE, "image", layout="texture")


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_a_capture_survives_loads_and_drops_on_any_thread(torch, large, mode):
    x, stop = torch.ones(8, device="cuda"), threading.Event()

    def keep_churning():
        while not stop.is_set():
            churn(large)

    thread = threading.Thread(target=keep_churning)
    thread.start()
    try:
        for _ in range(3):
            lent = matgpu.load(large)["x"].torch()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
                y = x + 1
                del lent
                churn(large)
                time.sleep(0.15)
                y = y * 2
            graph.replay()
            assert y.tolist() == [4] * 8
    finally:
        stop.set()
        thread.join()
    assert torch.randn(3, device="cuda").isfinite().all()


def test_a_compiled_step_is_captured_while_a_loader_prefetches(torch, large):
    step = torch.compile(lambda x: (x * 2).sum(), mode="reduce-overhead")
    for batch in matgpu.Loader([large] * 12, "x"):
        assert step(batch["x"].torch()).item() == 2 * 4096**2


def test_nothing_waits_for_a_busy_stream_but_what_was_lent(torch, large):
    churn(large)
    x, busy = torch.ones(8, device="cuda"), torch.cuda.Stream()
    assert (x + 1).sum().item() == 16
    with torch.cuda.stream(busy):
        torch.cuda._sleep(SECOND)
    for device in ("cuda", "pinned", "cuda"):
        loaded = matgpu.load(large, device=device)
        assert loaded["label"] == 7
        torch.from_dlpack(loaded["x"])
        matgpu.load(EXAMPLE, "image", layout="texture")
        del loaded
        time.sleep(0.12)
        assert (x + 1).sum().item() == 16
    assert not busy.query()
    torch.cuda.synchronize()


def test_memory_is_bounded_when_the_cpu_runs_far_ahead(torch, large):
    matgpu.release_cached_memory()
    before = lowest = torch.cuda.mem_get_info()[0]
    total = torch.zeros((), device="cuda")
    for batch in matgpu.Loader([large] * 60, "x"):
        torch.cuda._sleep(SECOND // 100)
        total += batch["x"].torch()[0, -1, -1]
        lowest = min(lowest, torch.cuda.mem_get_info()[0])
    assert total.item() == 60
    assert before - lowest < 1024 * MIB


@pytest.fixture
def fill_card(torch):
    """Takes all of the card but `left` bytes, with `allocate`."""

    def fill_card(left, allocate=lambda size: torch.empty(size, dtype=torch.uint8, device="cuda")):
        matgpu.release_cached_memory()
        torch.cuda.empty_cache()
        return allocate(torch.cuda.mem_get_info()[0] - left)

    yield fill_card
    gc.collect()
    torch.cuda.empty_cache()


@pytest.mark.parametrize("is_lent", [False, True])
def test_dropped_memory_is_there_for_torch(torch, large, fill_card, is_lent):
    matgpu.load(large)["x"].torch().sum()
    _rest = fill_card(150 * MIB)
    for _ in range(5):
        x = matgpu.load(large, "x", dtype="float32")["x"]
        if is_lent:
            x.torch().mul_(2)
        del x
        torch.empty(110 * MIB, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()


def test_a_load_takes_the_unused_cache_of_torch_or_cupy(cupy, large, fill_card):
    fill_card(20 * MIB)
    assert matgpu.load(large)["label"] == 7
    fill_card(20 * MIB, lambda size: cupy.empty(size, "u1"))
    assert next(iter(matgpu.Loader([large], "x")))["x"].shape == (1, 4096, 4096)


def test_a_kept_scalar_holds_little_device_memory(torch, save):
    path = save(compressed=False, a=np.ones(200_000), b=np.ones(200_000), label=7.0)
    matgpu.load(path)
    matgpu.release_cached_memory()
    before = torch.cuda.mem_get_info()[0]
    labels = [matgpu.load(path)["label"] for _ in range(200)]
    matgpu.release_cached_memory()
    assert before - torch.cuda.mem_get_info()[0] <= 64 * MIB and labels[0] == 7


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("size", [10, 1_000_000])
def test_a_forked_child_keeps_its_pinned_arrays(save, size):
    paths = [save(f"{n}.mat", x=np.full(size, float(n))) for n in (1, 2)]
    x, (wait, go) = matgpu.load_mat_pinned(paths[0])["x"], os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(0 if (x == 1).all() else 1)
    x[:] = 3
    del x
    time.sleep(0.3)
    assert (matgpu.load_mat_pinned(paths[1])["x"] == 2).all()
    os.write(go, b"!")
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("names_stream", [False, True])
def test_a_pinned_out_is_written_after_the_copy_from_it(torch, large, names_stream):
    out, stream = torch.zeros(4096, 4096).pin_memory(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SECOND // 10)
        copy = out.cuda(non_blocking=True)
    matgpu.load(large, "x", out=out, stream=stream if names_stream else None)
    assert out.all() and not copy.any()
