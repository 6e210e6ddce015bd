import os
from functools import cache

import numpy as np
import pytest
import scipy.io

import matgpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA device")


@cache
def has_gpu():
    return matgpu.device_count() > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "pinned", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def save(tmp_path):
    """Writes variables with SciPy, compressed unless told otherwise, and gives the path."""

    def save(name="file.mat", /, *, compressed=True, **variables):
        scipy.io.savemat(tmp_path / name, variables, do_compression=compressed)
        return tmp_path / name

    return save


@pytest.fixture
def samples(save):
    """Eleven files, and all their `x` stacked. Each `label` is the file's position."""
    stack = np.random.default_rng(0).standard_normal((11, 5, 4, 3), dtype="f4")
    return [save(f"{n}.mat", x=x, label=float(n)) for n, x in enumerate(stack)], stack


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax
