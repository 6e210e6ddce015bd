"""Saving from host memory, checked by loading."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matgpu
from save_support import DTYPES, FORMATS, assert_holds, assert_same, numbers, random_variables
from support import FIXTURES, run_python

every_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mat"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def reloaded(path, value, **options):
    matgpu.save(path, {"x": value}, **options)
    return matgpu.load(path, device="cpu")["x"]


@every_format
@pytest.mark.parametrize("seed", range(12))
def test_random_trees_come_back(out, format, seed):
    variables = random_variables(seed)
    matgpu.save(out, variables, format=format, sync=False)
    assert_holds(out, variables)


@every_format
@pytest.mark.parametrize("name", ["classes_v4", "classes_v6", "classes_v7", "classes_v73"])
def test_load_then_save_keeps_every_class_and_shape(out, format, name):
    variables = matgpu.load(FIXTURES / f"{name}.mat", device="cpu")
    variables = {k: v for k, v in variables.items() if not isinstance(v, matgpu.Opaque)}
    matgpu.save(out, variables, format=format)
    assert_holds(out, variables)


@pytest.mark.parametrize(
    ("format", "deflate"), [*((f, "auto") for f in FORMATS), ("auto", "none"), ("7", "none")]
)
@pytest.mark.parametrize("dtype", ["u1", "c8", ">i4", "?"])
def test_any_strides_over_many_jobs(out, rng, format, deflate, dtype):
    whole = numbers(rng, (301, 203, 23), dtype)
    views = [whole, whole.T, whole[::-1, ::2, ::-3], np.broadcast_to(whole[:1], (9, 203, 23))]
    for view in [*views, whole.reshape(-1, 1), whole[:5, :3].transpose(1, 2, 0)]:
        got = reloaded(out, view, format=format, deflate=deflate, threads=3, sync=False)
        assert_same(got, view.astype(view.dtype.newbyteorder("=")))


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        (3, np.array([[3.0]])),
        (2**53 + 1, np.array([[2**53 + 1]])),
        (True, np.array([[True]])),
        (1j, np.array([[1j]])),
        (None, np.empty((0, 0))),
        (np.int8(3), np.array([[3]], "i1")),
        (np.arange(3.0), np.array([[0.0, 1, 2]])),
        (np.array([0.5, 65504], "f2"), np.array([[0.5, 65504]], "f4")),
        (b"ab", np.array([[97, 98]], "u1")),
        (("a", "b"), np.array([["a", "b"]], object)),
        (np.array(["a", "bcd"]), np.array(["a  ", "bcd"])),
        ("a\U0001f600\ud800", "a\U0001f600\ud800"),
        ({}, {}),
        (np.array([("a",), ("b",)], [("n", "U1")]), matgpu.StructArray([[{"n": "a"}, {"n": "b"}]])),
        (
            scipy.sparse.csc_array(([1, 2, 4], [1, 0, 1], [0, 3]), (2, 1)),
            scipy.sparse.csc_array([[2.0], [5.0]]),
        ),
    ],
)
@every_format
def test_what_pythons_values_become(out, format, value, wanted):
    assert_same(reloaded(out, value, format=format), wanted)


def test_v4_keeps_values_as_doubles(out, rng):
    variables = {f"x{n}": numbers(rng, (3, 5), t) for n, t in enumerate(DTYPES) if t[1:] != "8"}
    variables |= {"t": "text", "s": scipy.sparse.csc_array([[0, 1j, 0], [2, 0, 0], [0, 0, 0]])}
    matgpu.save(out, variables, format="4")
    widened = {
        name: value if name in "ts" else value.astype(np.result_type(value, "f8"))
        for name, value in variables.items()
    }
    assert_holds(out, widened)


def cycle():
    value = {"inner": []}
    value["inner"].append(value)
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


HUGE = np.broadcast_to(np.uint8(7), (2**16, 2**15))


@pytest.mark.parametrize(
    ("variables", "options", "error", "words"),
    [
        ({"_x": 1}, {}, ValueError, "start with a letter"),
        ({"end": 1}, {}, ValueError, "keyword"),
        ({"x" * 64: 1}, {}, ValueError, "63 characters"),
        ({1: 1}, {}, TypeError, "must be a string"),
        ({"s": [1, {"a b": 1}]}, {}, ValueError, r'"s\{2\}".*field name "a b"'),
        ({"s": {"p": Path()}}, {}, TypeError, r'"s\.p".*Path object'),
        ({"s": [matgpu.Opaque("table")]}, {}, ValueError, r'"s\{1\}".*table object'),
        ({"s": cycle()}, {}, ValueError, r'"s\.inner\{1\}".*contains itself'),
        ({"s": nested(300)}, {}, ValueError, "nested"),
        ({"s": nested(5000)}, {}, ValueError, "nested"),
        ({"x": np.ma.array([1])}, {}, TypeError, "mask"),
        ({"x": np.zeros(1, "M8[s]")}, {}, TypeError, "no class"),
        ({"x": 2**64}, {}, ValueError, "no class"),
        ({"x": scipy.sparse.csc_array([[2**53 + 1]])}, {}, ValueError, "would round"),
        (
            {"x": matgpu.Sparse(np.ones(1), np.array([4]), np.arange(2), (3, 1))},
            {},
            ValueError,
            "row",
        ),
        ({"s": [HUGE]}, {"format": "7"}, matgpu.MatError, '"s".*use format 7.3'),
        ({"x": np.ones((1, 1, 2))}, {"format": "4"}, ValueError, "v4 has no"),
        ({"x": 1}, {"format": "6", "deflate": "cpu"}, ValueError, "never deflated"),
        ({"x": 1}, {"format": "8"}, ValueError, "not a format"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_old_file(out, variables, options, error, words):
    out.write_bytes(b"old")
    with pytest.raises(error, match=words):
        matgpu.save(out, {"fine": 1} | variables, **options)
    assert (out.read_bytes(), list(out.parent.iterdir())) == (b"old", [out])


def test_auto_turns_to_v73_at_2_gib(out):
    matgpu.save(out, {"x": 1})
    assert matgpu.open(out).version == "5"
    matgpu.save(out, {"x": HUGE})
    file = matgpu.open(out)
    assert (file.version, file["x"].shape) == ("7.3", HUGE.shape)
    assert (file["x"][:, -1] == 7).all()


@every_format
@pytest.mark.parametrize(
    ("spoiler", "error"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))", "OSError"),
        ("threading.Timer(0.02, os.kill, (os.getpid(), 2)).start()", "KeyboardInterrupt"),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file(out, format, spoiler, error):
    out.write_bytes(b"old")
    code = f"""
        import os, resource, signal, sys, threading, numpy as np, matgpu
        signal.signal(signal.SIGINT, signal.default_int_handler)
        noise = np.broadcast_to(np.random.default_rng(0).random((2**17, 1)), (2**17, 2000))
        {spoiler}
        try:
            matgpu.save(sys.argv[1], {{"a": noise, "b": noise}}, format=sys.argv[2], threads=3)
        except BaseException as error:
            print(type(error).__name__)
    """
    assert run_python(code, out, format) == error
    assert (out.read_bytes(), list(out.parent.iterdir())) == (b"old", [out])


@every_format
def test_a_file_object_gets_the_same_file(format):
    file, variables = io.BytesIO(), random_variables(0)
    matgpu.save(file, variables, format=format)
    assert_holds(file.getvalue(), variables)


@every_format
@pytest.mark.parametrize("source", FORMATS)
def test_lazy_variables_are_saved_onto_their_own_file(out, source, format):
    large = np.arange(9_000_000.0).reshape(3000, 3, 1000).T
    variables = {"x": large, "s": {"c": np.fromiter([large[:, :, :900], "a"], object)[None]}}
    matgpu.save(out, variables, format=source, sync=False)
    file = matgpu.open(out)
    matgpu.save(out, file, format=format, sync=False)
    assert_holds(out, variables)
    np.testing.assert_array_equal(file["x"][:, :, 5], large[:, :, 5])


@every_format
def test_a_dask_array_is_computed_in_slabs(out, format):
    da = pytest.importorskip("dask.array")
    lazy = da.arange(10**7, chunks=10**6, dtype="f8").reshape(100, 10**5).T
    assert_same(reloaded(out, lazy, format=format, sync=False), lazy.compute())
    with pytest.raises(ZeroDivisionError):
        matgpu.save(out, {"x": lazy.map_blocks(lambda _: 1 // 0, meta=lazy._meta)}, format=format)


@pytest.mark.parametrize("deflate", ["auto", "none"])
def test_frames_of_any_size_are_appended_in_turn(out, rng, deflate):
    stacks = {
        "large": numbers(rng, (701, 403, 3), "f4"),
        "medium": numbers(rng, (150, 301, 40), "c8"),
        "small": numbers(rng, (300, 4001), "f8"),
        "few": numbers(rng, (2, 3, 4), "?"),
    }
    with matgpu.create(out, deflate=deflate) as writer:
        writer["meta"] = {"name": "run"}
        for n in range(4001):
            for name, stack in stacks.items():
                if n < stack.shape[-1]:
                    writer.append(name, stack[..., n])
            writer.append("step", n)
        assert not out.exists()
    assert_holds(out, stacks | {"meta": {"name": "run"}, "step": np.arange(4001.0)[None]})
    assert matgpu.open(out)["large"].chunk_shape[-1] == 1


def test_a_writer_outlives_a_refusal_but_not_an_exception(out):
    with matgpu.create(out) as writer:
        writer.append("x", np.ones(2))
        with pytest.raises(ValueError, match="its frames are 2 float64, but this one is 3 float64"):
            writer.append("x", np.ones(3))
        with pytest.raises(ValueError, match="already"):
            writer["x"] = 1
    with pytest.raises(ValueError, match="closed"):
        writer["y"] = 1
    with pytest.raises(KeyError), matgpu.create(out) as writer:
        writer["y"] = 1
        raise KeyError
    assert_holds(out, {"x": np.ones((2, 1))})
    assert list(out.parent.iterdir()) == [out]


def test_struct_arrays(out):
    events = matgpu.StructArray([{"latency": 1, "type": "a"}, {"type": "b", "latency": 2}])
    matgpu.save(out, {"event": events, "one": events[:1], "none": events[:0]})
    loaded = matgpu.load(out, ["event", "one", "one(:)"], device="cpu")
    assert (loaded["event"].fields, loaded["event"].shape) == (("latency", "type"), (1, 2))
    assert loaded["event"]["type"].tolist() == [["a", "b"]]
    assert (type(loaded["one"]), type(loaded["one(:)"])) == (dict, matgpu.StructArray)
    empty = pickle.loads(pickle.dumps(matgpu.load(out, device="cpu")["none"]))
    assert (empty.fields, empty.shape) == (("latency", "type"), (1, 0))
    with pytest.raises(ValueError, match="same keys"):
        matgpu.StructArray([{"a": 1}, {"b": 1}])
    pytest.importorskip("pandas")
    assert loaded["event"].to_pandas().to_dict("list") == {"latency": [1, 2], "type": ["a", "b"]}
