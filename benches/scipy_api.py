#!/usr/bin/env python3
"""Time `loadmat`, `savemat`, URLs and the import beside their peers, and print a Markdown table.

Each file in the folders that are named is timed too, if SciPy reads it.
URLs need fsspec and aiohttp.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import fsspec
import h5py
import numpy as np
import scipy.io

import matgpu
from http_server import Server
from peers import stopwatch
from python_api import row

load = partial(matgpu.load, device="cpu")


def race(*actions: Callable[[], Any], budget: float = 3.0) -> list[float]:
    """The median seconds of each. They take turns, so that other work on the machine slows all."""
    end = time.perf_counter() + budget
    rounds: list[list[float]] = []
    while time.perf_counter() < end or len(rounds) < 4:
        rounds.append([stopwatch(action) for action in actions])
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def volume() -> Any:
    """128 MiB that deflate to about two thirds."""
    return np.random.default_rng(0).standard_normal((512, 512, 128), "f4").round(3)


def small_values(folder: Path) -> None:
    fields = [(name, object) for name in ("latency", "duration", "channel", "type", "code")]
    events = [(n * 0.37, 0.5, n % 32 + 0.0, f"stim{n % 7}", f"S{n % 250}") for n in range(100_000)]
    names = [f"subject{n % 50:02}/run_{n:06}.png" for n in range(300_000)]
    cases = {
        "a struct array of 100,000 x 5": np.array(events, fields),
        "a cell of 300,000 names": np.array(names, object),
    }
    for case, value in cases.items():
        path = folder / "small.mat"
        save = partial(matgpu.savemat, path, {"x": value}, do_compression=True)
        theirs = stopwatch(partial(scipy.io.savemat, path, {"x": value}, do_compression=True))
        row(f"savemat, {case}", race(save)[0], "SciPy", theirs)
        for options in ({}, {"simplify_cells": True}):
            reads = [partial(module.loadmat, path, **options) for module in (matgpu, scipy.io)]
            own, theirs, plain = race(*reads, partial(load, path, simplify=bool(options)))
            label = f"{'simplified, ' if options else ''}{case}"
            row(f"loadmat, {label}", own, "SciPy", theirs, None if options else 6)
            row(f"load, {label}", plain, "SciPy", theirs, None if options else 6)


def large_files(folder: Path) -> None:
    for version in ("6", "7", "7.3"):
        path = folder / f"v{version}.mat"
        own, plain = race(partial(matgpu.loadmat, path), partial(load, path))
        row(f"loadmat, 128 MiB in v{version}", own, "load", plain, 1 / 1.1)


def public_files(folders: list[Path]) -> None:
    warnings.simplefilter("ignore")
    pairs = []
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()):
        try:
            scipy.io.loadmat(path)
        except Exception:  # SciPy has many ways to refuse a file.
            continue
        pairs.append(race(*(partial(m.loadmat, path) for m in (matgpu, scipy.io)), budget=0.1))
    pairs.sort(key=lambda pair: pair[1] / pair[0])
    for label, place in {"median": len(pairs) // 2, "worst": 0}.items() if pairs else ():
        own, theirs = pairs[place]
        row(
            f"loadmat, the {label} of {len(pairs)} files",
            own,
            "SciPy",
            theirs,
            2 if place else None,
        )


def serve(folder: Path, pipe: Any) -> None:
    with Server(folder, delay=0.02) as server:
        pipe.send(server.url)
        pipe.recv()


def urls(folder: Path) -> None:
    """Each run opens the file anew. The server has a process of its own."""
    context = multiprocessing.get_context("spawn")
    pipe, other_end = context.Pipe()
    context.Process(target=serve, args=(folder, other_end), daemon=True).start()
    url = f"{pipe.recv()}/v7.3.mat"

    def with_matgpu(index: Any) -> Any:
        return matgpu.open(url)["x"].T[index]

    def with_h5py(index: Any, **options: Any) -> Any:
        with fsspec.open(url, **options) as remote, h5py.File(remote) as file:
            return file["x"][index]

    cases = {"all 128 MiB": np.s_[:], "one frame": 70, "16 frames": np.s_[60:76]}
    for case, index in (cases | {"every 8th frame": np.s_[::8]}).items():
        assert np.array_equal(with_matgpu(index), with_h5py(index))
        own, *theirs = race(
            partial(with_matgpu, index),
            partial(with_h5py, index),
            partial(with_h5py, index, cache_type="blockcache", block_size=1 << 20),
        )
        row(f"v7.3 over HTTP, {case}", own, "h5py", min(theirs), 2)
    pipe.send("done")


def import_time(folder: Path) -> None:
    def seconds(module: str) -> float:
        code = f"import numpy, time; t = time.time(); import {module}; print(time.time() - t)"
        command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", code]
        return median(float(subprocess.check_output(command)) for _ in range(9))

    row("import, after NumPy", seconds("matgpu"), "scipy.io", seconds("scipy.io"))


def main() -> None:
    suites = {suite.__name__: suite for suite in (large_files, small_values, urls, import_time)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="*", choices=suites, default=suites)
    args = parser.parse_args()
    print("| Case | ms | Peer | Peer's ms | Ratio | Target |\n|---|---|---|---|---|---|")
    public_files(args.folders)
    with tempfile.TemporaryDirectory() as name:
        for version in ("6", "7", "7.3"):
            matgpu.save(Path(name, f"v{version}.mat"), {"x": volume()}, format=version)
        for suite in args.only:
            suites[suite](Path(name))


if __name__ == "__main__":
    main()
