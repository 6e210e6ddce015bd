"""Saving from device memory, and deflating there."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import matgpu
from save_support import FORMATS, assert_holds, assert_same, numbers, random_variables

pytestmark = pytest.mark.gpu
every_way = pytest.mark.parametrize(
    ("format", "deflate"),
    [("6", "auto"), ("7.3", "none"), *((f, d) for f in ("7", "7.3") for d in ("cpu", "gpu"))],
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mat"


@every_way
def test_cupy_views_with_any_strides(out, cupy, format, deflate):
    for dtype in ("u1", "c8", "?", "f8"):
        whole = cupy.asarray(numbers(np.random.default_rng(0), (301, 203, 23), dtype))
        views = [whole, whole.T, whole[::-1, 1::2, ::-3], whole[1:5, :3], whole[:0, 0].real]
        views.append(cupy.broadcast_to(whole[:1], (90, 203, 23)))
        variables = {f"x{n}": view for n, view in enumerate(views)}
        matgpu.save(out, variables, format=format, deflate=deflate, sync=False)
        assert_holds(out, {name: view.get() for name, view in variables.items()})


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("layout", ["pitched", "padded:16"])
def test_a_tree_that_was_loaded_onto_the_gpu(out, format, layout):
    variables = {"a": random_variables(1), "b": random_variables(2)}
    matgpu.save(out, variables, sync=False)
    matgpu.save(out, matgpu.load(out, layout=layout), format=format, sync=False)
    assert_holds(out, variables)


@pytest.mark.parametrize("format", ["7", "7.3"])
@pytest.mark.parametrize("on_device", [True, False])
def test_other_readers_inflate_what_the_gpu_deflated(out, cupy, format, on_device):
    array = np.random.default_rng(0).integers(0, 50, (9001, 1100)).astype("f8")
    matgpu.save(
        out, {"x": cupy.asarray(array) if on_device else array}, format=format, deflate="gpu"
    )
    assert out.stat().st_size < array.nbytes / 4
    if format == "7":
        assert_same(scipy.io.loadmat(out)["x"], array)
    else:
        assert_same(pytest.importorskip("h5py").File(out)["x"][()].T, array)
    assert_same(matgpu.load(out, inflate="gpu")["x"].numpy(), array)


@pytest.mark.parametrize("where", ["cuda", "cpu"])
def test_torch(out, torch, where):
    x = torch.randn(300, 200, device=where, requires_grad=True)
    z = torch.complex(x, x + 1)
    sparse = x.detach().relu().to_sparse()
    matgpu.save(out, {"b": x.bfloat16(), "h": x.half().T, "z": z.conj(), "n": x[0, 0], "s": sparse})
    wanted = {"b": x.bfloat16().float(), "h": x.half().float().T, "z": z.conj(), "n": x[:1, :1]}
    wanted = {name: tensor.numpy(force=True) for name, tensor in wanted.items()}
    assert_holds(out, wanted | {"s": scipy.sparse.csc_array(x.relu().double().numpy(force=True))})


def test_jax(out, jax):
    x = jax.numpy.arange(12.0, dtype="float32").reshape(3, 4)
    matgpu.save(out, {"x": x, "b": x.astype("bfloat16"), "m": x > 3, "h": x.astype("float16")})
    x = np.asarray(x)
    assert_holds(out, {"x": x, "b": x, "m": x > 3, "h": x})


@pytest.mark.parametrize("is_named", [True, False])
def test_it_waits_for_the_work_that_writes_the_array(out, torch, is_named):
    stream, x = torch.cuda.Stream(), torch.zeros(1000, 1000, device="cuda")
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)
        x.fill_(1)
    matgpu.save(out, {"x": x}, stream=stream if is_named else None)
    assert_holds(out, {"x": np.ones((1000, 1000), "f4")})


@pytest.mark.parametrize("deflate", ["auto", "gpu"])
def test_frames_from_the_gpu(out, torch, deflate):
    frames = torch.randint(0, 99, (3, 1501, 1400), device="cuda", dtype=torch.int32)
    with matgpu.create(out, deflate=deflate) as writer:
        for frame in frames:
            writer.append("large", frame)
            writer.append("small", frame[:3, 5])
    stack = frames.permute(1, 2, 0).cpu().numpy()
    assert_holds(out, {"large": stack, "small": stack[:3, 5]})
