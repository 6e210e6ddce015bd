#!/usr/bin/env python3
"""Time `Dataset` and `Loader` on data sets that it writes, and print a Markdown table.

At the default size it needs 20 GB of disk, and as much memory for the page cache.
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import h5py
import numpy as np

import arrays
import matgpu
import report
import writers
from arrays import Array
from peers import stopwatch

#: Singles of this shape take 0.9 MB.
FRAME = (480, 480)
MEMORY_LIMIT = 2 << 30


def row(case: str, figure: str, target: str = "") -> None:
    print(f"| {case} | {figure} | {target} |", flush=True)


def noise(*shape: int) -> Array:
    """Column-major singles, which deflate hardly shrinks."""
    array = np.empty(shape[::-1], "f4")
    parts = np.array_split(array, min(len(array), report.cores()))

    def fill(number: int) -> None:
        np.random.default_rng(number).standard_normal(dtype="f4", out=parts[number])

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill, range(len(parts))))
    return array.T


def write_v7(path: Path, array: Array) -> Path:
    writers.v7(path, {"A": array})
    return path


def write_v73(path: Path, array: Array, *, across: bool = False) -> Path:
    writers.v73(path, {"A": array}, across)
    return path


def copies(path: Path, count: int) -> list[Path]:
    """Files of their own, so that none shares another's pages or index."""
    paths = [path.with_stem(f"{path.stem}_{number}") for number in range(count)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(partial(shutil.copyfile, path), paths))
    return paths


def rates(loader: matgpu.Loader, epochs: int = 3) -> list[float]:
    """The GB/s of each epoch."""

    def rate() -> float:
        start, size = time.perf_counter(), sum(batch["A"].nbytes for batch in loader)
        return float(size / (time.perf_counter() - start) / 1e9)

    return [rate() for _ in range(epochs)]


def rate_text(figures: list[float]) -> str:
    return f"{report.number(median(figures[1:]))} GB/s (first epoch {report.number(figures[0])})"


def opening(folder: Path, scale: float, _device: str) -> None:
    for name, write in {"v7": write_v7, "v7.3": write_v73}.items():
        paths = copies(write(folder / "subject.mat", noise(64, 64, 6)), int(10_000 * scale))
        seconds = stopwatch(partial(matgpu.Dataset, paths, "A", axis=-1))
        row(f"Opening a Dataset of {len(paths)} {name} files", f"{seconds:.2f} s", "1 s")


def small_sample(folder: Path, scale: float, _device: str) -> None:
    path = write_v7(folder / "stack.mat", noise(28, 28, int(72_000 * scale)))
    dataset = matgpu.Dataset(path, "A", axis=-1)
    indices = np.random.default_rng(0).integers(len(dataset), size=200)
    first, *later = (stopwatch(partial(dataset.__getitem__, index)) * 1e3 for index in indices)
    figure = f"{report.number(median(later))} ms (the first, {report.number(first)})"
    row(f"A 3 KB sample of a {path.stat().st_size / 1e6:.0f} MB v7 stack", figure, "2 ms")


def frames(folder: Path, scale: float, device: str) -> None:
    path = write_v73(folder / "frames.mat", noise(*FRAME, int(1100 * scale)))
    options: dict[str, Any] = {"batch_size": 32, "shuffle": True, "keep_in_memory": 0}
    loader = matgpu.Loader(path, "A", axis=-1, device=device, **options)
    row("Shuffled 0.9 MB frames of one v7.3 file, nothing kept", rate_text(rates(loader, 6)), "10")


def long_chunks(folder: Path, scale: float, device: str) -> None:
    for mib in (960, 1088):
        array = noise(4096, int(mib * 64 * scale))
        path = write_v73(folder / "across.mat", array, across=True)
        for name, kept in {"by default": None, "nothing kept": 0}.items():
            start = time.perf_counter()
            options: dict[str, Any] = {"batch_size": 64, "shuffle": True, "keep_in_memory": kept}
            rates(matgpu.Loader(path, "A", axis=-1, device=device, **options), 1)
            case = f"A Loader and its first epoch, {array.nbytes >> 20} MiB in long chunks, {name}"
            row(case, f"{time.perf_counter() - start:.2f} s")


def under_limit(paths: list[Path], device: str) -> tuple[list[float], int]:
    """The rates, and the most MiB that were resident."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    figures = rates(matgpu.Loader(paths, "A", axis=-1, batch_size=32, shuffle=True, device=device))
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return figures, int(status.get("VmHWM", status["VmRSS"]).split()[0]) >> 10


class H5pySlices:
    def __init__(self, paths: list[Path], each: int) -> None:
        self.paths, self.each = paths, each
        self.opened: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.paths) * self.each

    def __getitem__(self, index: int) -> Any:
        file, position = divmod(index, self.each)
        if file not in self.opened:
            self.opened[file] = h5py.File(self.paths[file])["A"]
        return self.opened[file][position]


def h5py_rate(slices: Any, device: str) -> float:
    """It is timed once every worker has delivered."""
    import torch  # Slow to import, and needed only here.

    workers, size = report.cores(), 0
    options = {"shuffle": True, "num_workers": workers, "pin_memory": device == "cuda"}
    batches = iter(torch.utils.data.DataLoader(slices, 32, **options))
    for batch in islice(batches, workers):
        batch.to(device)
    start = time.perf_counter()
    for batch in batches:
        size += batch.to(device, non_blocking=True).nbytes
    return size / (time.perf_counter() - start) / 1e9


def subjects(folder: Path, scale: float, device: str) -> None:
    array = noise(*FRAME, int(217 * scale))
    for name, write in {"v7": write_v7, "v7.3": write_v73}.items():
        paths = copies(write(folder / "subject.mat", array), 40)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures, peak = process.submit(under_limit, paths, device).result()
        case = f"Shuffled slices of 40 {name} files of {array.nbytes / 1e6:.0f} MB, within 2 GiB"
        row(case, f"{rate_text(figures)}, {peak} MiB resident", "5" if name == "v7" else "")
    theirs = h5py_rate(H5pySlices(paths, array.shape[-1]), device)
    figure = f"{report.number(theirs)} GB/s, so {report.number(median(figures[1:]) / theirs)}x"
    row(f"The same by a DataLoader with h5py and {report.cores()} workers", figure, "5x")


def training(folder: Path, scale: float, device: str) -> None:
    import torch

    rng = np.random.default_rng(0)
    writers.v7(folder / "sample.mat", arrays.sample(rng, 0, 1))
    paths = copies(folder / "sample.mat", int(2048 * scale))
    width = max(4, int(128 * scale))
    layers = [torch.nn.Conv2d(3, width, 3), torch.nn.ReLU()]
    for _ in range(3):
        layers += [torch.nn.Conv2d(width, width, 3), torch.nn.ReLU()]
    head = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(width, 10)]
    model = torch.nn.Sequential(*layers, *head).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def tensors(batch: matgpu.Batch) -> tuple[Any, Any]:
        return torch.from_dlpack(batch["x"]), torch.from_dlpack(batch["label"])

    def loader(**options: Any) -> matgpu.Loader:
        options |= {"batch_size": 32, "shuffle": True, "dtype": {"label": "int64"}}
        return matgpu.Loader(paths, ["x", "label"], device=device, transform=tensors, **options)

    def epoch(batches: Any) -> None:
        for x, label in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x.permute(0, 3, 1, 2)), label.flatten())
            loss.backward()
            optimizer.step()
        loss.item()

    feeds: dict[str, Any] = {"resident data": [(x.clone(), y.clone()) for x, y in loader()]}
    feeds |= {f"a Loader, inflate={how}": loader(inflate=how) for how in ("auto", "cpu")}
    if device == "cuda":
        feeds["a Loader, inflate=gpu"] = loader(inflate="gpu")
    rounds = [[stopwatch(partial(epoch, feed)) for feed in feeds.values()] for _ in range(4)]
    resident, *fed = (median(seconds[1:]) for seconds in zip(*rounds, strict=True))
    row(f"Training on {len(paths)} v7 samples, from resident data", f"{resident * 1e3:.0f} ms")
    for name, seconds in zip(list(feeds)[1:], fed, strict=True):
        figure = f"{seconds * 1e3:.0f} ms, {seconds / resident - 1:+.1%}"
        row(f"The same from {name}", figure, "+3%" if name.endswith("auto") else "")
    alone = loader()
    seconds = median(stopwatch(lambda: sum(1 for _ in alone)) for _ in range(7))
    row("The same Loader's epoch without training", f"{seconds * 1e3:.0f} ms")


PARTS: dict[str, Callable[[Path, float, str], None]] = {
    part.__name__: part for part in (opening, small_sample, frames, long_chunks, subjects, training)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--scale", type=float, default=1, help="share of the full sizes")
    args = parser.parse_args()
    gpu = report.gpu_name()
    print(f"{report.machine(gpu)}. Files in the page cache; medians.\n")
    print("| Case | Measured | Target |\n|---|---|---|")
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), args.scale, "cuda" if gpu else "cpu")


if __name__ == "__main__":
    main()
