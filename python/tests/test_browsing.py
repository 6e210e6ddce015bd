"""Columns, patterns, mappings, reprs and trees."""

import pickle
import subprocess
import sys
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest

import matgpu
from support import EXAMPLE, array_element, file_of


@pytest.fixture(params=["6", "7", "7.3"])
def eeg(request, tmp_path):
    events = [
        {"latency": 129.0, "type": "square", "id": np.int64(2**60 + 1), "at": {"x": 1.0}},
        {"latency": None, "type": "rt", "id": None, "at": {"x": 2.0}},
        {"latency": 268.0, "type": None, "id": np.int64(3), "at": {"x": 3.0}},
    ]
    variables = {"EEG": {"srate": 128.0, "name": "run\n7", "event": matgpu.StructArray(events)}}
    variables["EEG"] |= {"data": np.zeros((4, 50), "f4"), "only": matgpu.StructArray(events[:1])}
    matgpu.save(tmp_path / "eeg.mat", variables, format=request.param)
    return matgpu.open(tmp_path / "eeg.mat")


def test_a_path_gives_a_column(eeg, device):
    paths = ["EEG.event.latency", "EEG.event(:).at.x", "EEG.only(:).type", "EEG.srate"]
    latency, x, kind, rate = eeg.load(paths, device=device).values()
    assert (latency.shape, latency[0, 1].shape, latency[0, 2].item()) == ((1, 3), (0, 0), 268)
    assert (x.shape, [one.item() for one in x.flat]) == ((3, 1), [1, 2, 3])
    assert (kind.tolist(), rate.item()) == ([["square"]], 128)


def test_a_column_is_a_cell_array_like_any_other(eeg):
    column = eeg["EEG.event.at.x"]
    assert (column.kind, column.shape, column.nbytes) == ("cell", (1, 3), 24)
    assert [one.item() for one in column[0, ::-1]] == [3, 2, 1]
    assert eeg["EEG"]["event"]["type"][0, 1] == "rt"
    dataset = matgpu.Dataset(eeg, "EEG.event.at.x", axis=1, simplify=True)
    assert [sample["EEG.event.at.x"] for sample in dataset] == [1, 2, 3]
    with pytest.raises(KeyError, match="latency"):
        eeg["EEG.event.latenzy"]


def test_a_data_frame_has_numeric_columns(eeg, device):
    frame = eeg["EEG.event"].load(device=device).to_pandas()
    assert (frame["latency"].dtype, frame["latency"].mean()) == ("float64", 198.5)
    assert frame["id"].tolist() == [2**60 + 1, pd.NA, 3]
    assert frame["type"].dropna().tolist() == ["square", "rt"]
    assert list(frame["at"][2]) == ["x"]


def test_patterns(save):
    paths = [save(f"{n}.mat", **{f"X{n}_DE": np.eye(2) * n, f"X{n}_FE": -1.0}) for n in (97, 98)]
    loaded = matgpu.load(paths[0], ["X??_*", "X97_FE"], device="cpu", dtype={"X??_*": "f4"})
    assert {name: array.dtype for name, array in loaded.items()} == {"X97_DE": "f4", "X97_FE": "f8"}
    assert list(matgpu.load(paths[0], "*_DE(:,1)", device="cpu")) == ["X97_DE(:,1)"]
    assert matgpu.open(paths[1])["*_DE"].path == "X98_DE"
    for axis in (None, 0):
        batch = next(iter(matgpu.Loader(paths, "*_DE", axis=axis, batch_size=4, device="cpu")))
        assert batch["*_DE"].sum() == 2 * (97 + 98)
    with pytest.raises(KeyError, match="X97_DE"):
        matgpu.load(paths[0], "*_BA", device="cpu")
    with pytest.raises(ValueError, match="matches 2"):
        matgpu.Dataset(paths, "X*")


def test_a_lazy_struct_is_a_mapping(eeg):
    struct, fields = eeg["EEG"], ["srate", "name", "event", "data", "only"]
    assert isinstance(struct, Mapping)
    assert list(struct) == list(struct.keys()) == struct._ipython_key_completions_() == fields
    assert (len(struct), dict(struct)["data"].shape, struct.get("none")) == (5, (4, 50), None)
    assert list(struct["event"].keys()) == ["latency", "type", "id", "at"]
    assert list(pickle.loads(pickle.dumps(struct))) == fields
    assert (eeg._ipython_key_completions_(), struct["data"].nbytes) == (["EEG"], 800)
    assert struct.nbytes > 800


def test_reprs_show_fields_and_small_values(eeg):
    lines = [" ".join(line.split()) for line in repr(eeg["EEG"]).splitlines()]
    assert lines[1:4] == [
        "srate 1x1 double = 128.0",
        r"name 1x5 char = 'run\n7'",
        "event 1x3 struct",
    ]
    assert repr(eeg["EEG.srate"]).endswith("= 128.0>")
    assert "latency, type, id, at" in repr(eeg["EEG.event"])
    assert "EEG  1x1 struct" in repr(eeg)
    assert "latency=129.0, type='square'" in repr(eeg["EEG.event"].load(device="cpu"))


def test_a_tree_is_what_the_command_prints():
    command = [sys.executable, "-m", "matgpu", "info", str(EXAMPLE)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    tree = matgpu.open(EXAMPLE).tree()
    assert f"{tree}\n" == f"{tree!r}\n" == printed
    html = tree._repr_html_()
    assert html.count("<details") == html.count("</details>") > 0
    assert "scan.data" in html and "scan.data" not in matgpu.open(EXAMPLE).tree(0)


def test_names_stay_text():
    file = matgpu.open(file_of(array_element(6, "<img src=x>\x1b[2J", (1, 1), 2, b"\1")))
    assert "&lt;img src=x&gt;" in file.tree()._repr_html_()
    assert "<img" not in file.tree()._repr_html_()
    assert "\x1b" not in f"{file!r}{file.tree()}{[*file.values()]}"


@pytest.mark.parametrize("index", [4, np.s_[2:9:3, 5], np.s_[..., 0], np.s_[[3, 1], :, [0, 2]], ()])
def test_t_has_the_axes_of_h5py(index):
    volume = matgpu.open(EXAMPLE)["volume"]
    want = np.asarray(volume).T
    assert (volume.T.shape, len(volume.T), volume.T.T is volume) == (want.shape, len(want), True)
    np.testing.assert_array_equal(volume.T[index], want[index], strict=True)
