#!/usr/bin/env python3
"""Time the installed Python package beside its peers, and print a Markdown table.

Folders that are named are searched for MAT-files, and each is timed against SciPy or h5py.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import h5py
import numpy as np
import scipy.io

import matgpu
import programs
import report
import workloads
from peers import stopwatch
from workloads import Store

LARGE = ("v6_noise", "v7_noise", "v73_noise")
SMALL_VALUES = ("v7_events", "v7_names")
SAMPLE = ["x", "label"]


def timed(action: Callable[[], Any], budget: float = 0.5) -> float:
    """The median seconds of as many runs as fit in `budget`, the first left out if others do."""
    end, times = time.perf_counter() + budget, [stopwatch(action)]
    while time.perf_counter() < end:
        times.append(stopwatch(action))
    return median(times[1:] or times)


def row(case: str, own: float, peer: str, theirs: float, target: float | None = None) -> None:
    verdict = (
        f"{'met' if theirs / own >= target else '**missed**'} ({target:.3g}x)" if target else ""
    )
    figures = (report.number(figure) for figure in (own * 1e3, theirs * 1e3, theirs / own))
    print(
        "| {} | {} | {peer} | {} | {}x | {} |".format(case, *figures, verdict, peer=peer),
        flush=True,
    )


def host_loads(store: Store) -> None:
    tiny = store.folder / "v7_tiny.mat"
    scipy.io.savemat(tiny, {"x": np.eye(8), "label": 3.0, "name": "tiny"}, do_compression=True)
    cases = {"three small variables": tiny, "example.mat": programs.ROOT / "fixtures/example.mat"}
    for name, path in (cases | {"v7_cells": store.paths("v7_cells")[0]}).items():
        own = timed(partial(matgpu.load, path, device="cpu"))
        row(f"{name} to the host", own, "SciPy", timed(partial(scipy.io.loadmat, path)), 3)


def small_values(store: Store, device: str) -> None:
    for name in SMALL_VALUES:
        path = store.paths(name)[0]
        theirs = stopwatch(partial(scipy.io.loadmat, path))
        for to in dict.fromkeys(["cpu", device]):
            own = timed(partial(matgpu.load, path, device=to), 1.5)
            row(f"{name} to {to}", own, "SciPy", theirs, 8 if report.cores() > 2 else 6)


def large_loads(store: Store, device: str) -> None:
    for name in LARGE:
        path, to = store.paths(name)[0], "gpu" if device == "cuda" else "host"
        command = f"-m matgpu load --json --repeat 7 --layout linear --to {to}".split()
        seconds = json.loads(programs.run([sys.executable, *command, path], 120).output)["seconds"]
        own = []
        for _ in seconds:
            own.append(stopwatch(partial(matgpu.load, path, device=device)))
            time.sleep(0.02)  # Freeing happens in the background, and is no part of a load.
        row(f"{name} to the {to}", median(own), "`matgpu load`", median(seconds), 1 / 1.1)


def read_sample(path: Path) -> dict[str, Any]:
    variables = scipy.io.loadmat(path)
    return {name: variables[name] for name in SAMPLE}


class Samples(list[Any]):
    def __getitem__(self, index: Any) -> Any:
        return read_sample(super().__getitem__(index))


def epochs(paths: list[Path], device: str) -> None:
    import torch  # Slow to import, and needed only here.

    def consume(batches: Any, take: Callable[[Any], Any]) -> None:
        for batch in batches:
            for name in SAMPLE:
                take(batch[name]).to(device, non_blocking=True)
        if device == "cuda":
            torch.cuda.synchronize()

    def with_data_loader(size: int) -> float:
        options = {"persistent_workers": True, "pin_memory": device == "cuda"}
        loader = torch.utils.data.DataLoader(
            Samples(paths), size, shuffle=True, num_workers=report.cores(), **options
        )
        epoch = partial(consume, loader, torch.as_tensor)
        epoch()
        return timed(epoch, 0.7)

    def with_matgpu(size: int, **options: Any) -> float:
        loader = matgpu.Loader(
            paths, SAMPLE, batch_size=size, shuffle=True, device=device, **options
        )
        return timed(partial(consume, loader, torch.from_dlpack))

    torch.zeros(1, device=device)
    with_matgpu(32)
    for size in (16, 32, 64):
        peer = f"DataLoader, {report.cores()} workers"
        row(f"v7_samples in batches of {size}", with_matgpu(size), peer, with_data_loader(size), 2)
    plain = stopwatch(partial(consume, map(read_sample, paths), torch.from_numpy))
    row("v7_samples in batches of 32", with_matgpu(32), "SciPy loop", plain, 25)
    for inflate in ("cpu", "gpu") if device == "cuda" else ():
        for prefetch in (2, 4, 8):
            own = with_matgpu(32, inflate=inflate, prefetch=prefetch)
            row(f"the same, inflate={inflate}, prefetch={prefetch}", own, "SciPy loop", plain)

    loader, used = matgpu.Loader(paths, SAMPLE, batch_size=32, shuffle=True, device=device), []
    for _ in range(20):
        consume(loader, torch.from_dlpack)
        free, total = torch.cuda.mem_get_info() if device == "cuda" else (0, 0)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        used.append(f"{resident >> 20}/{total - free >> 20}")
    print(f"\nHost/device MiB in use after each of 20 epochs: {' '.join(used)}")


def read_hdf5(path: Path) -> None:
    """Reads every dataset, which is less than building the variables from them."""
    with h5py.File(path) as file:
        found = []
        file.visititems(lambda _, item: found.append(item[()]) if hasattr(item, "shape") else None)


def speed_ups(folder: Path) -> Iterator[tuple[float, float, Path]]:
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        own = partial(matgpu.load, path, device="cpu")
        peer = partial(read_hdf5 if h5py.is_hdf5(path) else scipy.io.loadmat, path)
        try:
            own()
            theirs = timed(peer, 0.01)
        except Exception:  # It is no MAT-file, or one that the peer cannot read.
            continue
        seconds = timed(own, 0.01)
        yield theirs / seconds, seconds, path.relative_to(folder)


def folder_loads(folder: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = sorted(speed_ups(folder))
    if not results:
        sys.exit(f"{folder} has no file that both matgpu and a peer can read")
    ratios = [ratio for ratio, *_ in results]
    print(
        f"\n{folder}: {len(results)} files to the host, a median of {median(ratios):.1f}x SciPy or"
        f" h5py; {sum(ratio < 2 for ratio in ratios)} are below 2x. The least:\n"
    )
    for ratio, seconds, path in results[:12]:
        print(f"- {path}: {ratio:.1f}x, {report.number(seconds * 1e3)} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parts = ["host", "small", "large", "loader"]
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="parts to run")
    workloads.add_store_arguments(parser)
    args = parser.parse_args()
    store = workloads.open_store(args)
    needs = {"host": ["v7_cells"], "small": SMALL_VALUES, "large": LARGE, "loader": ["v7_samples"]}
    store.prepare(name for part in args.only for name in needs[part])

    gpu = report.gpu_name()
    device = "cuda" if gpu else "cpu"
    print(f"{report.machine(gpu)}. Arrays of {args.mib} MiB in the page cache; medians.\n")
    print("| Case | ms | Peer | Peer's ms | Speed-up | Target |\n|---|--:|---|--:|--:|---|")
    if "host" in args.only:
        host_loads(store)
    if "small" in args.only:
        small_values(store, device)
    if "large" in args.only:
        large_loads(store, device)
    if "loader" in args.only:
        epochs(store.paths("v7_samples"), device)
    for folder in args.folders:
        folder_loads(folder)


if __name__ == "__main__":
    main()
