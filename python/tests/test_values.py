"""Values answer by what they hold, and none is changed or dropped without a word."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

import matgpu
from matgpu._options import place
from support import EXAMPLE, array_element, file_of, run_python


def test_a_number_compares_converts_and_prints_by_its_value(save, device):
    loaded = matgpu.load(save(rate=128.0, both=[[128.0, 1.0]]), device=device)
    rate, both = loaded["rate"], loaded["both"]
    assert rate == 128 and rate != 1 and 127 < rate <= 128 and rate == rate.item()
    assert (both == 128).tolist() == [[True, False]]
    assert (both != rate).tolist() == [[False, True]]
    assert "128" in str(rate) and "128" in repr(rate)
    if device == "cuda":
        assert (float(rate), int(rate), complex(rate), f"{rate:.1f}") == (128, 128, 128, "128.0")


def test_a_lazy_variable_answers_by_its_contents(save):
    eeg = matgpu.open(save(EEG={"srate": 128.0, "zero": 0.0, "a.b": 1.0, "a": {"b": 2.0}}))["EEG"]
    assert "srate" in eeg and "event" not in eeg
    assert eeg["srate"] == 128 and eeg["srate"] != 1 and not eeg["zero"]
    assert eeg["a.b"] == 1 and eeg["a"]["b"] == 2


def test_half_a_surrogate_pair_survives():
    def text(shape, units):
        return array_element(4, "t", shape, 4, struct.pack(f"{len(units)}H", *units))

    assert matgpu.load(file_of(text((1, 2), [0xFEFF, 0xD83D])), device="cpu")["t"] == "\ufeff\ud83d"
    rows = matgpu.load(file_of(text((2, 2), [0xD83D, 0xD83D, 0xDE00, 97])), device="cpu")["t"]
    assert rows.tolist() == ["\U0001f600", "\ud83da"]


def test_structs_without_fields_are_separate_dicts():
    no_fields = struct.pack("6I", 5, 4, 1, 0, 1, 0)
    structs = matgpu.load(file_of(array_element(2, "s", (1, 2), None, no_fields)), device="cpu")[
        "s"
    ]
    structs[0, 0]["x"] = 1
    assert structs.tolist() == [[{"x": 1}, {}]]


def test_a_complex_type_is_for_complex_variables(device):
    kspace = matgpu.open(EXAMPLE)["kspace"]
    for dtype in (kspace.dtype, "complex128"):
        assert kspace.load(dtype=dtype, device=device).dtype == dtype
    with pytest.raises(ValueError, match="it is real"):
        matgpu.load(EXAMPLE, "image", dtype="complex64", device=device)


def test_a_jax_device_is_known_by_its_place_in_this_host():
    assert place(SimpleNamespace(id=9, local_hardware_id=1, platform="gpu")) == ("cuda", 1)


def test_warnings_come_with_out_and_with_batches(save):
    path = save(x=np.ones((2, 2)))
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.warns(matgpu.MatWarning, match="stray"):
        matgpu.load(path, "x", out=np.empty((2, 2)))
    for loader in (
        matgpu.Loader([path], "x", device="cpu"),
        matgpu.Loader(path, "x", axis=0, device="cpu"),
    ):
        with pytest.warns(matgpu.MatWarning, match="stray"):
            list(loader)


@pytest.mark.parametrize(
    "variable",
    [
        array_element(4, "t", (400_000_000, 1), 4, b""),
        array_element(2, "s", (30_000, 30_000), None, struct.pack("6I", 5, 4, 1, 0, 1, 0)),
    ],
    ids=["rows of text", "structs"],
)
def test_objects_that_would_not_fit_are_a_memory_error(tmp_path, variable):
    (tmp_path / "a.mat").write_bytes(file_of(variable))
    code = """
        import resource, sys, matgpu
        resource.setrlimit(resource.RLIMIT_AS, (3 << 29, 3 << 29))
        try:
            matgpu.load(sys.argv[1], device="cpu")
        except MemoryError as error:
            print(error)
    """
    assert "is available" in run_python(code, tmp_path / "a.mat")


def test_deep_nesting_loads_or_is_an_error_on_a_small_stack(tmp_path):
    value = array_element(6, "", (1, 1), 9, struct.pack("d", 1))
    for level in range(255):
        value = array_element(1, "c" if level == 254 else "", (1, 1), None, value)
    (tmp_path / "a.mat").write_bytes(file_of(value))
    code = """
        import sys, threading, matgpu
        def load():
            try:
                print(list(matgpu.load(sys.argv[1], device="cpu")))
            except RecursionError as error:
                print(error)
        threading.stack_size(int(sys.argv[2]) << 10)
        threading.Thread(target=load).start()
    """
    assert "threading.stack_size" in run_python(code, tmp_path / "a.mat", "256")
    assert run_python(code, tmp_path / "a.mat", "2048") == "['c']"


def test_ctrl_c_ends_the_wait_for_a_pipe(tmp_path):
    code = """
        import os, signal, sys, matgpu
        os.mkfifo(sys.argv[1])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            matgpu.load(sys.argv[1], device="cpu")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(code, tmp_path / "pipe") == "interrupted"
