"""One file object that threads or forked processes share."""

import gzip
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import matgpu
from support import run_python


@pytest.fixture
def path(save):
    return save(compressed=False, **{f"v{n}": np.full((100, 100), float(n)) for n in range(8)})


class Slow(io.FileIO):
    def seek(self, *arguments):
        position = super().seek(*arguments)
        time.sleep(0.0001)
        return position


@pytest.mark.parametrize("opener", [lambda path: path.open("rb"), Slow])
def test_threads_each_get_their_own_variable(path, opener):
    with opener(path) as file, ThreadPoolExecutor(8) as threads:
        load = lambda n: matgpu.load(file, f"v{n % 8}", device="cpu")[f"v{n % 8}"]  # noqa: E731
        for n, array in enumerate(threads.map(load, range(64))):
            assert (array == n % 8).all()


FORKED = """
    import gzip, os, sys, matgpu
    file = {opener}(sys.argv[1], "rb")
    children = []
    for n in range(4):
        if not (child := os.fork()):
            try:
                {in_child}
                loads = (matgpu.load(file, f"v{{n}}", device="cpu")[f"v{{n}}"] for _ in range(50))
                os._exit(0 if all((array == n).all() for array in loads) else 1)
            except matgpu.MatError as error:
                os._exit(2 if "open it in each" in str(error) else 1)
        children.append(child)
    print({{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}})
"""


def test_forked_processes_share_a_plain_file(path):
    assert run_python(FORKED.format(opener="open", in_child="pass"), path) == "{0}"


def test_a_wrapper_must_be_opened_after_the_fork(path):
    archive = path.with_suffix(".gz")
    archive.write_bytes(gzip.compress(path.read_bytes()))
    assert run_python(FORKED.format(opener="gzip.open", in_child="pass"), archive) == "{2}"
    reopen = "file.close(); file = gzip.open(sys.argv[1])"
    assert run_python(FORKED.format(opener="gzip.open", in_child=reopen), archive) == "{0}"


def test_what_was_written_but_not_flushed_is_read(path, tmp_path):
    with (tmp_path / "copy.mat").open("w+b", buffering=1 << 24) as file:
        file.write(path.read_bytes())
        assert matgpu.load(file, "v7", device="cpu")["v7"][0, 0] == 7
