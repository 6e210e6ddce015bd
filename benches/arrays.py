"""The data of the workloads. Each function makes about `size` bytes, in column-major order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Variables = dict[str, Any]


def noise(rng: Generator, size: int) -> Array:
    """Gaussian doubles, which deflate hardly shrinks. The odd column length needs a pitch."""
    rows = 5001
    return rng.standard_normal((max(1, size // (8 * rows)), rows)).T


def field(rng: Generator, size: int) -> Array:
    """A smooth wave in 500x500 planes of singles."""
    kx, ky, kz = rng.uniform(0.01, 0.05, 3).astype("f4")
    side = np.arange(500, dtype="f4")
    plane = np.sin(kx * side + ky * side[:, None])
    depth = np.arange(max(1, size // plane.nbytes), dtype="f4")
    volume: Array = plane * np.cos(kz * depth)[:, None, None]
    return volume.T


def image(rng: Generator, size: int) -> Array:
    """1000x1000 camera frames of 12 bits: a pattern and noise in a disc, black around it."""
    x = np.arange(-500, 500)
    y = x[:, None]
    stack = rng.integers(0, 64, (max(1, size // 2_000_000), 1000, 1000), dtype="u2")
    stack += (2000 + 900 * np.sin(x / 90) * np.cos(y / 70)).astype("u2")
    stack *= x * x + y * y < 480 * 480
    return stack.T


def kspace(rng: Generator, size: int) -> Array:
    """Complex Gaussian singles."""
    return rng.standard_normal((size // 8000, 2 * 1000), dtype="f4").view("c8").T


def mask(rng: Generator, size: int) -> Array:
    """One labelled rectangle in each 1000x1000 plane of zeros."""
    labels = np.zeros((max(1, size // 1_000_000), 1000, 1000), "u1")
    for plane, (top, left) in enumerate(rng.integers(0, 700, (len(labels), 2))):
        labels[plane, top : top + 250, left : left + 290] = 1 + plane % 7
    return labels.T


def sensor(rng: Generator, size: int) -> Array:
    """Drifting readings rounded to two decimals, so that whole doubles repeat."""
    readings: Array = np.round(20 + np.cumsum(noise(rng, size).T, axis=1) / 10, 2)
    return readings.T


def random_bytes(rng: Generator, size: int) -> Array:
    """Incompressible, so that the stream is all stored blocks."""
    return rng.integers(0, 256, (size // 4096, 4096), dtype="u1").T


def text(rng: Generator, size: int) -> Array:
    """Bytes like prose: words of two to nine letters, a few of them very common."""
    words = rng.integers(ord("a"), ord("z") + 1, (5000, 10), dtype="u1")
    words[np.arange(10) >= rng.integers(2, 10, (5000, 1))] = 0
    words[:, -1] = ord(" ")
    padded = words[(5000 ** rng.random(size // 6)).astype("u2") - 1]
    letters: Array = padded[padded != 0]
    return letters[: len(letters) // 4096 * 4096].reshape(-1, 4096).T


def struct(rng: Generator, size: int) -> Variables:
    return {"note": "scan 7", "data": noise(rng, size), "rate": 250.0}


def cells(rng: Generator, _size: int) -> Array:
    """50,000 small matrices."""
    row = np.empty((1, 50_000), object)
    for index in np.ndindex(row.shape):
        row[index] = rng.standard_normal((rng.integers(3, 30), 12))
    return row


def references(rng: Generator, _size: int) -> Array:
    """200,000 cells of three numbers."""
    return np.fromiter(rng.standard_normal((200_000, 1, 3)), object)[None]


def sparse(rng: Generator, size: int) -> Any:
    """Twenty values in each column, in a quarter of `size`."""
    side = size // (4 * 20 * 12)
    places = rng.integers(0, side, 20 * side), np.arange(side).repeat(20)
    return scipy.sparse.csc_matrix((rng.standard_normal(20 * side), places), shape=(side, side))


def sample(rng: Generator, _size: int, number: int) -> Variables:
    """One file of a training set."""
    return {"x": rng.standard_normal((128, 128, 3), dtype="f4"), "label": float(number % 10)}


def eeg(rng: Generator, size: int) -> Array:
    """Drifting 16-bit samples of 63 channels, in 8 trials."""
    steps = rng.integers(-40, 41, (8, max(1, size // (8 * 63 * 2)), 63), dtype="i2")
    return steps.cumsum(axis=1, dtype="i2").T


def radar(rng: Generator, size: int) -> Array:
    """Complex doubles from a 12-bit converter, scaled to volts."""
    counts = np.round(rng.normal(0, 300, (max(1, size // (16 * 250)), 2 * 250)))
    return (counts * 2.5e-3).view("c16").T


def prices(rng: Generator, size: int) -> Array:
    """A table of seven columns of doubles."""
    return np.round(rng.lognormal(3, 1, (7, size // (8 * 7))), 2).T


def trials(rng: Generator, size: int) -> Array:
    """Cells of structs of about 4 KiB."""
    row = np.empty((1, size // 4096), object)
    for index in np.ndindex(row.shape):
        spikes = rng.exponential(0.01, rng.integers(100, 900)).cumsum()
        row[index] = {"spikes": spikes, "label": "left", "gain": 2.5}
    return row


def variables(rng: Generator, size: int, _number: int) -> Variables:
    """Variables of 8 KiB each."""
    return {f"x{n}": np.round(rng.standard_normal((32, 32)), 3) for n in range(size // 8192)}


def two_values(rng: Generator, size: int) -> Array:
    """Doubles that are one of two numbers, so that the stream is all matches."""
    return np.where(rng.random((size // 8000, 1000)) < 0.5, 0.1, 0.7).T


def photos(rng: Generator, size: int) -> Array:
    """480x640 pictures of three 8-bit colours: soft shapes with grain."""
    y, x = np.arange(480, dtype="f4"), np.arange(640, dtype="f4")[:, None]
    stack = rng.integers(0, 7, (max(1, size // (3 * 640 * 480)), 3, 640, 480), dtype="u1")
    for picture, (a, b, c) in zip(stack, rng.uniform(0.004, 0.05, (len(stack), 3)), strict=True):
        picture += (120 + 70 * np.sin(a * x + c) * np.cos(b * y) + 40 * np.sin(c * y)).astype("u1")
    return stack.T


def cine(rng: Generator, size: int) -> Array:
    """K-space of complex singles: samples, lines, 10 coils, 9 slices and 12 frames."""
    shape = (12, 9, 10, max(1, size // (8 * 12 * 9 * 10 * 448)), 2 * 448)
    return rng.standard_normal(shape, dtype="f4").view("c8").T


def recording(rng: Generator, size: int) -> Array:
    """64 channels of singles from a 16-bit converter, scaled to microvolts."""
    counts = eeg(rng, size // 2).T.reshape(-1)
    volts: Array = counts[: len(counts) // 64 * 64].reshape(-1, 64) * np.float32(0.195)
    return volts.T


def ragged(rng: Generator, size: int) -> Array:
    """Trials of 32 channels of singles, of about 200 KB each."""
    lengths = rng.integers(800, 2325, max(1, size // 200_000))
    each = (rng.standard_normal((length, 32), dtype="f4").T for length in lengths)
    return np.fromiter(each, object)[None]


def events(rng: Generator, _size: int) -> Array:
    """A struct array of 100,000 elements, with three numbers and two short texts in each."""
    names = ("latency", "duration", "channel", "type", "code")
    rows = [
        (rng.random(), float(n % 9), float(n), ("left", "right")[n % 2], f"S{n % 250}")
        for n in range(100_000)
    ]
    return np.array(rows, [(name, object) for name in names])[None]


def file_names(_rng: Generator, _size: int) -> Array:
    """A cell of 300,000 texts."""
    return np.array([f"train/class{n % 1000:04}/{n * 7919:011}.jpg" for n in range(300_000)], "O")


def leaves(variables: Variables, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays inside `variables`, named and shaped as `matgpu export` writes them."""
    for name, value in variables.items():
        path = prefix + name
        if isinstance(value, dict):
            yield from leaves(value, f"{path}.")
        elif isinstance(value, str):
            yield path, np.array([value])
        elif scipy.sparse.issparse(value):
            for part in ("data", "indices", "indptr", "shape"):
                yield f"{path}/{part}", np.asarray(getattr(value, part))
        elif (array := np.atleast_2d(value)).dtype == object:
            items = enumerate(array.ravel(order="F"), 1)
            yield from leaves({f"{{{number}}}": item for number, item in items}, path)
        else:
            yield path, array
