"""Classdef objects. `scripts/fixtures/classdefs.py` has the values in the fixtures."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import matgpu
from support import FIXTURES

pd = pytest.importorskip("pandas")

OBJECTS = FIXTURES / "objects"
V7 = OBJECTS / "v7.mat"


@pytest.fixture(params=["v6", "v7", "v73", "big_endian"])
def path(request):
    return OBJECTS / f"{request.param}.mat"


def load(path, name, **options):
    with warnings.catch_warnings(action="error"):
        return matgpu.load(path, name, **{"device": "cpu"} | options)[name]


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape, order="F")


def times(*texts):
    return np.array(texts, "M8[us]")[:, None]


def test_strings_keep_their_shape_and_what_is_missing(path):
    assert load(path, "words").tolist() == [["one", "", "😀"], [None, "zwölf", "half \ud800"]]
    assert load(path, "word") == "alone"
    assert load(path, "days").tolist() == [["Fri", "Mon", "Mon"]]


def test_times_are_microseconds_of_any_year(path):
    noon = "2024-03-30T12:00"
    expected = times("0002-01-01", noon, "2024-03-30T11:59:59.999997", "NaT")
    assert_array_equal(load(path, "dates"), expected, strict=True)
    laps = np.array([[1_500_000], ["NaT"], [-500], [0]], object).astype("m8[us]")
    assert_array_equal(load(path, "T.lap"), laps, strict=True)
    assert load(path, "T.when").dtype.metadata == {"time_zone": "Europe/London"}


def test_times_that_numpy_lacks_come_with_a_warning(path):
    with pytest.warns(matgpu.MatWarning, match=r'"endless".*infinite'):
        endless = matgpu.load(path, "endless", device="cpu")["endless"]
    assert endless[1] < endless[2] < endless[0]
    assert load(path, "endless.milliseconds").ravel().tolist() == [np.inf, -np.inf, 0]
    with pytest.warns(matgpu.MatWarning, match="leap second"):
        leap = matgpu.load(path, "leap", device="cpu")["leap"]
    assert_array_equal(leap, times("2016-12-31T23:59:59", "2016-12-31T23:59:59.5", "2017-01-01"))


def test_regular_row_times_follow_the_calendar(path):
    assert load(path, "rate.Time").astype(int).ravel().tolist() == [1e6, 1.25e6, 1.5e6]
    assert_array_equal(load(path, "monthly.Time"), times("2024-01-31", "2024-02-29", "2024-03-31"))
    index = load(path, "daily").to_pandas().index
    assert (index.name, str(index.tz), index.hour.tolist()) == ("Time", "Europe/London", [12] * 3)
    assert index[1] - index[0] == pd.Timedelta(hours=23)


def test_a_categorical_has_codes_from_0(path):
    many = load(path, "many")
    assert (many.codes.tolist(), len(many.categories)) == ([[299, 0], [-1, 255]], 300)
    assert (many[0, 0], many[1, 0], many[:, 1].shape) == ("c300", None, (2,))
    assert (many == "c1").tolist() == [[False, True], [False, False]]
    assert many.to_pandas().codes.tolist() == [299, -1, 0, 255]


def test_a_table_becomes_a_data_frame(path, device):
    table = load(path, "T", device=device)
    assert (table.row_count, table.units, table.description) == (4, {"speed": "m/s"}, "laps")
    when = ["2024-03-30 12:00", "2024-03-31 13:00", None, "2024-03-30 12:00:00.00025"]
    columns = {
        "speed": [1.5, -2, 3, np.nan],
        "name": ["ann", None, "=1+1", 'a,"b"'],
        "kind": pd.Categorical(["high", None, "low", "high"], ["low", "high"], ordered=True),
        "when": pd.DatetimeIndex(when, tz="Europe/London").as_unit("us"),
        "lap": pd.to_timedelta([1_500_000, None, -500, 0], "us").as_unit("us"),
        "xy_1": np.arange(1, 5, dtype="i2"),
        "xy_2": np.arange(5, 9, dtype="i2"),
        "note": ["first", "", 7.0, "-x"],
        "code": ["ab", "cd", "ef", "gh"],
    }
    pd.testing.assert_frame_equal(table.to_pandas(), pd.DataFrame(columns, ["w", "x", "y", "@z"]))


def test_columns_of_tables_calendar_durations_and_arrays_reach_pandas(path):
    frame = load(path, "nested").to_pandas()
    assert frame["inner.a"].tolist() == [1, 2]
    assert pd.Timestamp("2024-01-31") + frame["wait"][1] == pd.Timestamp("2025-03-31")
    assert_array_equal(frame["frames"][1], -ramp(2, 3))


def test_a_zone_that_pandas_cannot_apply_gives_utc_with_a_warning():
    def column(time, zone):
        values = times(time).view(np.dtype("M8[us]", metadata={"time_zone": zone}))
        return matgpu.Table({"t": values}, 1).to_pandas()["t"]

    assert column("2024-01-01", "-03:30")[0].isoformat() == "2023-12-31T20:30:00-03:30"
    for time, zone in [("2024-01-01", "dateutil/../x"), ("12024-01-01", "Asia/Tokyo")]:
        with pytest.warns(matgpu.MatWarning, match="given in UTC"):
            assert str(column(time, zone).dt.tz) == "UTC"


def test_maps_are_dicts_unless_their_keys_cannot_be(path):
    assert load(path, "map") == {"a": 1, "b c": "two"}
    assert load(path, "by_number") == {2**53 + 1: 1j, -4: 2}
    assert load(path, 'map.("b c")') == "two"
    assert load(path, "by_array")["data"]["Key"][0, 0].tolist() == [[1, 2]]


def test_objects_have_stored_default_and_dynamic_properties(path):
    net = load(path, "net")
    assert (net.class_name, list(net), net["Extra"]) == ("nn.Network", ["Layers", "Extra"], 5)
    layers = net["Layers"].ravel()
    assert [layer["Name"] for layer in layers] == ["in", "fc", "unnamed"]
    assert (layers[0].class_name, layers[2]["Rate"]) == ("nn.Input", 0.5)
    with pytest.raises(KeyError, match=r"no property 'layers'.*'Layers'"):
        net["layers"]


def test_arrays_in_objects_are_cast_and_sliced_on_any_device(path, device):
    part = load(path, "net.Layers(2).Weights(2:2:6,[5 1])", device=device, dtype="float16")
    assert isinstance(part, matgpu.DeviceArray) == (device == "cuda")
    assert_array_equal(np.asarray(part), ramp(6, 5)[1::2, [4, 0]].astype("f2"), strict=True)
    assert_array_equal(
        np.asarray(load(path, "learnable.data(:,7)", device=device)), ramp(40, 30)[:, 6:7]
    )
    assert_array_equal(np.asarray(load(path, "learnable", device=device).data), ramp(40, 30))
    assert np.asarray(load(path, "T.kind.codes", device=device)).ravel().tolist() == [1, -1, 0, 1]


def test_lazy_variables_index_objects(path):
    file = matgpu.open(path)
    table = file["T"]
    assert (table.kind, table.shape, table.fields[:2]) == ("table", (4, 8), ("speed", "name"))
    assert "xy" in table and table["xy"][1:3, 1].tolist() == [6, 7]
    assert (table["name"][2, 0], table["name"][:2, 0].tolist()) == ("=1+1", ["ann", None])
    assert (table["kind"][0, 0], table["kind"][1:, 0].codes.tolist()) == ("high", [-1, 0, 1])
    assert table["lap"][0, 0] == np.timedelta64(1500, "ms") and table["lap"].dtype == "m8[us]"
    assert file["net.Layers"][1, 0]["Name"] == "fc"
    assert np.asarray(file["word"]).tolist() == [["alone"]]


def test_a_data_set_takes_columns(path, device):
    names = ["T.xy", "T.name", "T.kind.codes", "T.when"]
    samples = matgpu.Dataset([path, path], names, axis=0)
    assert (len(samples), samples[6]["T.name"], samples[6]["T.xy"].tolist()) == (8, "=1+1", [3, 7])
    for batch in matgpu.Loader(samples, batch_size=3, shuffle=True, device=device):
        rows = np.asarray(batch.indices) % 4
        assert_array_equal(np.asarray(batch["T.xy"]), ramp(4, 2)[rows])
        assert list(batch["T.name"]) == [["ann", None, "=1+1", 'a,"b"'][row] for row in rows]
    assert_array_equal(
        matgpu.Dataset([path], ["nested.frames"], axis=0)[1]["nested.frames"], -ramp(2, 3)
    )


def test_what_is_not_decoded_is_opaque_with_a_warning():
    with pytest.warns(matgpu.MatWarning) as caught:
        loaded = matgpu.load(OBJECTS / "hostile.mat", device="cpu")
    assert (loaded["good"], loaded["ragged"]) == ("good", matgpu.Opaque("table"))
    assert any('"ragged"' in str(one.message) and "3 rows" in str(one.message) for one in caught)


def test_objects_can_be_pickled_and_their_reprs_escape_text():
    table = pickle.loads(pickle.dumps(load(V7, "T")))
    pd.testing.assert_frame_equal(table.to_pandas(), load(V7, "T").to_pandas())
    assert pickle.loads(pickle.dumps(load(V7, "net")))["Extra"] == 5
    assert "\x1b" not in repr(matgpu.Object("a\x1b", {"b\x1b": 1}))


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("T", r"dict\(it\)"),
        ("net", r"dict\(it\)"),
        ("learnable", ".data"),
        ("many", ".codes"),
        ("dates", "astype"),
    ],
)
def test_saving_refuses_objects_by_path(tmp_path, name, remedy):
    with pytest.raises(TypeError, match=rf'"s\.x".*cannot be saved.*{remedy}'):
        matgpu.save(tmp_path / "out.mat", {"s": {"x": load(V7, name)}})
    with pytest.raises(ValueError, match=r'"x".*cannot be saved'):
        matgpu.save(tmp_path / "out.mat", {"x": matgpu.open(V7)[name]})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", ["col", "row"])
def test_an_export_needs_no_pickle(path, tmp_path, order):
    out = tmp_path / "out.npz"
    command = [sys.executable, "-m", "matgpu", "export", path, "--order", order, "-o", out]
    subprocess.run(command, check=True, capture_output=True)
    with np.load(out, allow_pickle=False) as arrays:
        assert arrays["words"].tolist() == [["one", "", "😀"], ["", "zwölf", "half \ud800"]]
        assert arrays["words/missing"].tolist() == [[False] * 3, [True, False, False]]
        assert_array_equal(arrays["T.when"], load(path, "T.when"))
        assert arrays["T.when/time_zone"].tolist() == ["Europe/London"]
        assert arrays["T/row_names"].tolist() == ["w", "x", "y", "@z"]
        assert arrays["many/codes"].tolist() == [[299, 0], [-1, 255]]
        assert arrays["T.kind/categories"].tolist() == ["low", "high"] and arrays["T.kind/ordered"]
        assert_array_equal(arrays["net.Layers(2).Weights"], ramp(6, 5))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_what_mat_io_writes_comes_back(tmp_path, version):
    matio = pytest.importorskip("matio")
    rows = np.arange(3000)
    frame = pd.DataFrame(
        {
            "x": rows / 7,
            "label": pd.Categorical.from_codes(rows % 400, [f"c{n}" for n in range(400)]),
            "name": pd.array([f"näme {n}" for n in rows], "string"),
            "when": np.datetime64("2020-01-01", "ms") + rows * 1001,
        }
    )
    matio.save_to_mat(tmp_path / "table.mat", {"T": frame}, version=version)
    found = load(tmp_path / "table.mat", "T").to_pandas()
    pd.testing.assert_frame_equal(found, frame.astype({"name": "str", "when": "M8[us]"}))


@pytest.mark.filterwarnings("ignore:Encountered unknown metadata")
def test_mat_io_reads_the_same_from_the_fixtures():
    matio = pytest.importorskip("matio")
    for name in ("v7", "v73"):
        theirs = matio.load_from_mat(OBJECTS / f"{name}.mat", variable_names=["net", "word"])
        layers = theirs["net"].properties["Layers"]
        assert_array_equal(layers[2, 0].properties["Weights"], load(V7, "net.Layers(3).Weights"))
        assert theirs["word"].item() == load(V7, "word")
