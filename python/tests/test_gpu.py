"""Device arrays by themselves, and in PyTorch, CuPy and JAX."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matgpu
from support import EXAMPLE, FIXTURES, leaves, run_python

pytestmark = pytest.mark.gpu
CLASSES = FIXTURES / "classes_v73.mat"
HOST = matgpu.load(EXAMPLE, device="cpu")


def pairs(**options):
    """Each dense array of every class on the GPU, with what other libraries should see."""
    host = dict(leaves(matgpu.load(CLASSES, device="cpu")))
    for path, array in leaves(matgpu.load(CLASSES, **options)):
        if isinstance(array, matgpu.DeviceArray):
            values = host[path]
            if values.dtype.names:
                values = np.stack([values["real"], values["imag"]], axis=-1)
            yield path, array, values


def check_consumer(take, address_of, to_numpy, **options):
    """Tries every array before it fails, to tell which kinds are wrong."""
    faults = {}
    for path, array, values in pairs(**options):
        try:
            taken = take(array)
            assert_array_equal(to_numpy(taken), values, strict=True)
            assert not array.size or address_of(taken) == array.ptr, "it was copied"
        except Exception as error:
            faults[f"{path} {array}"] = repr(error)[:300]
    assert not faults, "\n".join(map(str, faults.items()))


def test_an_array_describes_itself():
    loaded = matgpu.load(EXAMPLE, ["image", "scan.rate"], layout="pitched")
    image = loaded["image"]
    assert (image.shape, image.strides, image.dtype) == ((121, 161), (4, 512), np.float32)
    assert (image.ndim, image.size, image.nbytes, len(image)) == (2, 19481, 77924, 121)
    assert repr(image).startswith("<matgpu.DeviceArray 121x161 float32 on cuda:0, pitched")
    assert image.__cuda_array_interface__["data"] == (image.ptr, False)
    assert loaded["scan.rate"].item() == 250
    with pytest.raises(ValueError, match="one element"):
        image.item()


def test_capsules_follow_the_version_and_device_asked_for():
    image = matgpu.load(EXAMPLE, "image")["image"]
    assert '"dltensor"' in repr(image.__dlpack__(stream=1))
    assert '"dltensor_versioned"' in repr(image.__dlpack__(max_version=(1, 0), copy=True))
    assert_array_equal(np.from_dlpack(image, device="cpu"), HOST["image"])
    with pytest.raises(BufferError):
        image.__dlpack__(dl_device=(1, 0), copy=False)


def test_out_takes_any_device_array():
    out = matgpu.load(EXAMPLE, "volume(:,:,1)", layout="pitched", order="C")["volume(:,:,1)"]
    matgpu.load(EXAMPLE, "volume(:,:,8)", out=out, stream=0)
    assert_array_equal(out.numpy(), HOST["volume"][:, :, 7])


@pytest.mark.parametrize("options", [{}, {"order": "C"}, {"layout": "driver-pitch"}], ids=str)
def test_torch_shares_every_class(torch, options):
    check_consumer(lambda a: a.torch(), torch.Tensor.data_ptr, lambda t: t.cpu().numpy(), **options)


@pytest.mark.parametrize("order", "FC")
@pytest.mark.parametrize("way", ["from_dlpack", "asarray"])
def test_cupy_shares_every_class(cupy, way, order):
    check_consumer(
        getattr(cupy, way), lambda a: a.data.ptr, lambda a: a.get(order="A"), order=order
    )


def test_cupy_shares_a_pitched_array(cupy):
    image = matgpu.load(EXAMPLE, "image", layout="pitched")["image"]
    for taken in (image.cupy(), cupy.asarray(image)):
        assert (taken.data.ptr, taken.strides) == (image.ptr, image.strides)
        assert_array_equal(taken.get(), HOST["image"])


@pytest.mark.parametrize("order", "FC")
def test_jax_shares_every_class(jax, order):
    check_consumer(
        jax.dlpack.from_dlpack, lambda a: a.unsafe_buffer_pointer(), np.asarray, order=order
    )


def test_jax_computes_on_a_column_major_array(jax):
    volume = jax.dlpack.from_dlpack(matgpu.load(EXAMPLE, "volume")["volume"])
    assert_array_equal(np.asarray(volume.max(axis=1)), HOST["volume"].max(axis=1))


def test_torch_types_and_devices_are_arguments(torch):
    image = matgpu.load(EXAMPLE, "image", dtype=torch.bfloat16, device=torch.device("cuda", 0))
    assert torch.equal(image["image"].torch().cpu(), torch.from_numpy(HOST["image"]).bfloat16())


def test_sparse_matrices_convert_to_torch(torch):
    graph = matgpu.load(EXAMPLE, "graph")["graph"]
    assert graph.torch().values().data_ptr() == graph.data.ptr
    assert_array_equal(graph.torch().cpu().to_dense().numpy(), HOST["graph"].toarray())


def test_sparse_matrices_convert_to_cupy(cupy):
    graph = matgpu.load(EXAMPLE, "graph")["graph"]
    assert graph.cupy().data.data.ptr == graph.data.ptr
    assert_array_equal(graph.cupy().get().toarray(), HOST["graph"].toarray())


def test_out_takes_a_cupy_array(cupy):
    out = cupy.zeros((63, 45), "c8")
    matgpu.load(EXAMPLE, "kspace", out=out, stream=cupy.cuda.get_current_stream())
    assert_array_equal(out.get(), HOST["kspace"])


@pytest.mark.parametrize("compressed", [False, True])
def test_dask_blocks_are_cupy_arrays(cupy, save, compressed):
    pytest.importorskip("dask.array")
    volume = matgpu.open(save(volume=HOST["volume"], compressed=compressed))["volume"]
    block = volume.to_dask((47, 39, 4), device="cuda").blocks[0, 0, 1].compute(scheduler="threads")
    assert isinstance(block, cupy.ndarray)
    assert_array_equal(block.get(order="A"), HOST["volume"][:, :, 4:8])


def test_a_cupy_kernel_reads_textures(cupy):
    source = """extern "C" __global__ void fetch(cudaTextureObject_t texture, float* out) {
        out[blockIdx.x * blockDim.x + threadIdx.x] = tex2D<float>(texture, blockIdx.x, threadIdx.x);
    }"""
    in_array = matgpu.load(EXAMPLE, "image", layout="texture")["image"]
    pitched = matgpu.load(EXAMPLE, "image", layout="driver-pitch")["image"].texture(over="pitched")
    for texture in (in_array, pitched):
        out = cupy.zeros(texture.shape, texture.dtype)
        cupy.RawKernel(source, "fetch")((121,), (161,), (texture.handle, out))
        assert_array_equal(out.get(), HOST["image"])


def test_torch_calls_pinned_results_pinned(torch, save):
    torch.cuda.init()
    loaded = matgpu.load_mat_pinned(save(small=np.ones((3, 3)), large=np.ones((1024, 1024))))
    assert [torch.from_numpy(array).is_pinned() for array in loaded.values()] == [True, True]


def test_the_current_context_is_left_as_it_was():
    code = """
        import ctypes, sys, matgpu
        matgpu.load(sys.argv[1])["image"].numpy()
        context = ctypes.c_void_p()
        print(ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)), context.value)
    """
    assert run_python(code, EXAMPLE) == "0 None"


def keep_busy(torch):
    """Holds the current stream up for some tenths of a second."""
    torch.cuda._sleep(500_000_000)


@pytest.mark.parametrize("device", ["cuda", "pinned"])
def test_dropped_memory_is_not_reused_under_a_busy_stream(torch, save, device):
    ones, twos = (save(f"{n}.mat", a=np.full((1024, 1024), n, "f4")) for n in (1, 2))
    tensor = torch.from_dlpack(matgpu.load(ones, device=device)["a"])
    copy = torch.zeros((1024, 1024), device="cuda").T
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        keep_busy(torch)
        copy.copy_(tensor, non_blocking=True)
    del tensor
    assert not side.query(), "the stream was idle, so this shows nothing"
    while not side.query():
        matgpu.load(twos, device=device)
        time.sleep(0.01)
    assert (copy.cpu() == 1).all()


@pytest.mark.parametrize("names_stream", [False, True])
def test_out_is_written_after_the_work_queued_on_it(torch, names_stream):
    stack = torch.zeros((2, 121, 161), device="cuda")
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        keep_busy(torch)
        stack.fill_(7)
    matgpu.load(EXAMPLE, "image", out=stack[1], stream=side if names_stream else None)
    torch.cuda.synchronize()
    assert_array_equal(stack.cpu().numpy(), [np.full((121, 161), 7), HOST["image"]])


def test_batches_stay_right_behind_a_busy_stream(torch, samples):
    paths, stack = samples
    side, copies = torch.cuda.Stream(), torch.zeros((5, *stack.shape), device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        keep_busy(torch)
        for copy in copies:
            for batch in matgpu.Loader(paths, "x"):
                copy[batch.indices[0]].copy_(batch["x"].torch()[0])
    side.synchronize()
    assert_array_equal(copies.cpu().numpy(), [stack] * 5)


def test_cached_memory_is_given_back(torch, save):
    path = save(a=np.zeros((2**13, 2**13), "u1"), compressed=False)
    array = matgpu.load(path)
    held = torch.cuda.mem_get_info()[0]
    del array
    matgpu.release_cached_memory()
    assert torch.cuda.mem_get_info()[0] - held >= 2**26


def test_emptying_the_cache_does_not_spoil_a_graph_capture(torch):
    code = """
        import sys, time, torch, matgpu
        total, graph = torch.zeros(1, device="cuda") + 1, torch.cuda.CUDAGraph()
        matgpu.load(sys.argv[1])
        time.sleep(0.2)
        with torch.cuda.graph(graph):
            total += 1
            time.sleep(2.5)
        graph.replay()
        print(total.item())
    """
    assert run_python(code, EXAMPLE) == "2.0"
