"""Files behind fsspec, from a web server of the test's own."""

import pickle
import shutil
import traceback
import zipfile
from http import HTTPStatus

import numpy as np
import pytest

import matgpu
from support import EXAMPLE, run_python

fsspec = pytest.importorskip("fsspec")
X = np.random.default_rng(0).standard_normal((128, 128, 96))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for version in ("6", "7", "7.3"):
        variables = {"x": X, "c": [X[:, :, n] for n in range(9)], "label": 3.0}
        matgpu.save(folder / f"v{version}.mat", variables, format=version, sync=False)
    return folder


@pytest.fixture
def server(folder):
    pytest.importorskip("aiohttp")
    with pytest.importorskip("http_server").Server(folder) as server:
        yield server


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_a_whole_file_comes_once_in_a_few_concurrent_requests(server, folder, version, device):
    loaded = matgpu.load(f"{server.url}/v{version}.mat", device=device)
    np.testing.assert_array_equal(loaded["x"], X)
    np.testing.assert_array_equal(loaded["c"][0, 8], X[:, :, 8])
    assert sum(server.sent) <= (folder / f"v{version}.mat").stat().st_size
    assert len(server.sent) < 60 and server.most_at_once > 1


@pytest.mark.parametrize("version", ["6", "7.3"])
def test_a_slice_fetches_little_more_than_itself(server, version):
    part = matgpu.open(f"{server.url}/v{version}.mat")["x"][:, :, 40:48]
    np.testing.assert_array_equal(part, X[:, :, 40:48])
    assert sum(server.sent) < 1.3 * part.nbytes and len(server.sent) < 16


def test_a_server_without_ranges(server):
    server.gives_ranges = False
    np.testing.assert_array_equal(matgpu.loadmat(f"{server.url}/v7.3")["x"], X)


def test_dask_and_datasets_take_urls(server):
    urls = [f"{server.url}/{name}.mat" for name in ("v6", "v7", "gone", "v7.3")]
    with pytest.warns(matgpu.MatWarning, match="gone.mat"):
        dataset = matgpu.Dataset(urls, "x", axis=2, skip_bad_files=True)
    assert isinstance(dataset.skipped[0][1], FileNotFoundError)
    assert (len(dataset), dataset.locate(200)[0].name) == (3 * 96, urls[3])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset))[100]["x"], X[:, :, 4])
    batch = next(iter(matgpu.Loader(urls[:2], "label", batch_size=2, device="cpu")))
    assert batch["label"].sum() == 6
    pytest.importorskip("dask")
    blocks = pickle.loads(pickle.dumps(matgpu.open(urls[3])["x"].to_dask((128, 128, 32))))
    assert blocks.max().compute() == X.max()


def test_a_forked_process_connects_for_itself(server):
    code = """
        import multiprocessing, sys, matgpu
        x = matgpu.open(sys.argv[1])["x"]
        def top(n):
            return float(x[:, :, n].max())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print([top(0), *pool.map(top, [50, 90])])
    """
    want = [float(X[:, :, n].max()) for n in (0, 50, 90)]
    assert run_python(code, f"{server.url}/v7.3.mat") == str(want)


def test_a_file_that_changed_is_refused(server, folder):
    shutil.copy(folder / "v6.mat", folder / "changing.mat")
    pickled = pickle.dumps(matgpu.open(f"{server.url}/changing.mat"))
    shutil.copy(folder / "v6.mat", folder / "changing.mat")
    with pytest.raises(matgpu.MatError, match="changed"):
        pickle.loads(pickled)["x"]


def test_credentials_stay_out_of_messages_and_a_failure_is_not_kept(server):
    secret = "hunter" + "2"
    url = f"{server.url}/v7.3.mat?token={secret}".replace("://", f"://me:{secret}@")
    file = matgpu.open(url)
    assert secret not in f"{file!r}{file.tree()}{file['x'].to_dask!r}"
    server.refusal = HTTPStatus.FORBIDDEN
    for fails in (lambda: file["x"][:, :, 50], lambda: matgpu.open(url)):
        with pytest.raises(OSError, match=r"v7\.3\.mat.*403") as caught:
            fails()
        assert secret not in "".join(traceback.format_exception(caught.value))
    server.refusal = None
    np.testing.assert_array_equal(file["x"][:, :, 50], X[:, :, 50])


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_archives_memory_and_local_files(folder, tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "data.zip", "w", compression) as archive:
        archive.write(folder / "v7.3.mat", "a.mat")
        archive.write(EXAMPLE, "b.mat")
    with fsspec.open("memory://c.mat", "wb") as file:
        matgpu.save(file, {"x": X[:, :, :2]})
    urls = [f"zip://a.mat::{tmp_path}/data.zip", "memory://c.mat", f"file://{folder}/v6.mat"]
    for url in urls:
        np.testing.assert_array_equal(matgpu.open(url)["x"][:, :, 1], X[:, :, 1])
    assert len(matgpu.Dataset(urls, "x", axis=2)) == 96 + 2 + 96
    assert "image" in matgpu.open(f"zip://b.mat::{tmp_path}/data.zip")
    with pytest.raises(OSError, match=r"none\.mat"):
        matgpu.open(f"zip://none.mat::{tmp_path}/data.zip")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cret@bucket/a.mat", "s3://bucket/a.mat"),
        ("zip://a.mat::https://me:p@ss@host/b.zip?sig=1&t=2", "zip://a.mat::https://host/b.zip"),
    ],
)
def test_the_name_of_a_url_has_no_credentials(url, shown):
    assert matgpu._remote.redacted(url) == shown


def test_without_fsspec_the_error_says_what_to_install():
    code = """
        import sys, matgpu
        sys.modules["fsspec"] = None
        try:
            matgpu.open("memory://a.mat")
        except ImportError as error:
            print(error)
    """
    assert "needs fsspec" in run_python(code)
