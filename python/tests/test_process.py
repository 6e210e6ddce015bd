"""How matgpu behaves in a process that it shares: threads, signals, forks and the command."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matgpu
from support import EXAMPLE, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*fork\\(\\)")
SHARED = matgpu.open(EXAMPLE)


def in_fork(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result(timeout=60)


def load_shared(device):
    return np.asarray(SHARED["volume"].load(device=device))


def count_batches(paths):
    return len(list(matgpu.Loader(paths, "x", batch_size=4, device="cpu")))


def test_host_use_loads_neither_cuda_nor_optional_packages():
    code = """
        import sys, matgpu
        matgpu.open(sys.argv[1])["image"][0]
        matgpu.release_cached_memory()
        imported = {"scipy", "torch", "dask"} & sys.modules.keys()
        print("libcuda" in open("/proc/self/maps").read(), imported)
    """
    assert run_python(code, EXAMPLE) == "False set()"


def test_threads_share_a_file(device):
    with ThreadPoolExecutor(32) as pool:
        for volume in pool.map(load_shared, [device] * 64):
            assert_array_equal(volume, SHARED["volume"][...])


def test_a_forked_worker_loads_while_its_parent_does(samples):
    running = iter(matgpu.Loader(samples[0], "x", device="cpu"))
    assert_array_equal(load_shared("cpu"), in_fork(load_shared, "cpu"))
    assert in_fork(count_batches, samples[0]) == 3
    assert len(list(running)) == 11


def test_a_fork_finds_no_idle_threads_and_needs_none(save):
    code = """
        import ctypes, glob, os, sys, matgpu
        load = lambda: matgpu.load(sys.argv[1], device="cpu", threads=4)["A"].sum()
        def workers():
            names = (open(path).read() for path in glob.glob("/proc/self/task/*/comm"))
            return sum(name.startswith("matgpu") for name in names)
        # C's own fork runs none of Python's hooks.
        for fork in (ctypes.PyDLL(None).fork, os.fork):
            total = load()
            if not (child := fork()):
                os._exit(int(load() != total))
            print(os.waitpid(child, 0)[1], end=" ")
        print(workers())
    """
    assert run_python(code, save(A=np.ones((2000, 1000)), compressed=False)) == "0 0 0"


@pytest.mark.gpu
def test_cuda_after_a_fork_is_a_clear_error():
    load_shared("cuda")
    with pytest.raises(matgpu.CudaError, match="spawn"):
        in_fork(load_shared, "cuda")


def test_torch_workers_load_to_the_host(samples, torch):
    paths, stack = samples
    rows = [matgpu.open(path)["x"] for path in paths]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = torch.utils.data.DataLoader(rows, 4, collate_fn=np.stack, **options)
    assert_array_equal(np.concatenate(list(loader)), stack)


def test_other_threads_run_during_a_load_and_ctrl_c_ends_a_wait(samples, tmp_path):
    # Opening a pipe blocks until a thread of the same process writes to it.
    code = """
        import os, signal, sys, threading, time, matgpu
        first, pipe = sys.argv[1:]
        os.mkfifo(pipe)
        def write():
            time.sleep(0.05)
            with open(first, "rb") as source, open(pipe, "wb") as sink:
                sink.write(source.read())
        threading.Thread(target=write).start()
        print(list(matgpu.load(pipe, device="cpu")))

        batches = iter(matgpu.Loader([first, pipe], "x", batch_size=2, device="cpu"))
        try:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        except KeyboardInterrupt:
            write()
            print(next(batches).indices)
    """
    assert run_python(code, samples[0][0], tmp_path / "pipe") == "['x', 'label']\n[0, 1]"


def test_ctrl_c_cancels_a_load(tmp_path):
    # The file is a hole that takes no disk space, but many seconds to read.
    code = """
        import os, signal, struct, sys, threading, numpy, matgpu
        rows, columns = 511, 2**23
        with open(sys.argv[1], "wb") as file:
            file.write(struct.pack("<5i2sd", 0, rows, columns, 0, 2, b"a", 7))
            file.truncate(22 + 8 * rows * columns)
        variable = matgpu.open(sys.argv[1])["a"]
        out = numpy.ones(columns, "uint8")
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            variable.load(0, out=out, dtype="uint8", threads=1)
        except KeyboardInterrupt:
            print(out[-1], variable[0, 0])
    """
    assert run_python(code, tmp_path / "long.mat") == "1 7.0"


def test_the_interpreter_exits_with_arrays_and_an_epoch_alive(samples, device):
    code = """
        import sys, matgpu
        loaded = matgpu.load(sys.argv[2], device=sys.argv[1])
        batches = iter(matgpu.Loader(sys.argv[2:] * 50, "x", device=sys.argv[1]))
        print(next(batches).indices)
    """
    assert run_python(code, device, *samples[0]) == "[0]"


def test_the_command_comes_with_the_package():
    def run(*arguments):
        command = [sys.executable, "-m", "matgpu", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "121x161" in run("info", EXAMPLE).stdout
    assert (run("info", "absent.mat").returncode, run("--nonsense").returncode) == (1, 2)


def test_a_kept_scalar_holds_little_host_memory(save):
    path = save(compressed=False, a=np.ones(15_000), b=np.ones(15_000), label=7.0)
    code = """
        import resource, sys, matgpu
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        before = peak()
        labels = [matgpu.load(sys.argv[1], device="cpu")["label"] for _ in range(3000)]
        print(peak() - before)
    """
    assert int(run_python(code, path)) < 20
