#!/usr/bin/env python3
"""Time loads of classdef objects through Python beside mat-io, and print Markdown tables.

mat-io writes the files, to a folder that later runs reuse. Each load is in a new process.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import matio
import numpy as np
import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]
from matio.utils import MatlabOpaque, MatlabOpaqueArray

import matgpu


def names(count: int) -> list[str]:
    return [f"sample {number:07d}" for number in np.random.default_rng(0).permutation(count)]


def strings() -> Any:
    return np.array(names(10**6), np.dtypes.StringDType())[:, None]


def table() -> Any:
    rng, rows = np.random.default_rng(1), 10**6
    columns = {
        "x": rng.standard_normal(rows),
        "count": rng.integers(1000, size=rows, dtype="i4"),
        "name": pd.array(names(rows), "string"),
        "kind": pd.Categorical.from_codes(rng.integers(20, size=rows), names(20)),
        "when": np.datetime64("2024-01-01", "ms") + np.arange(rows) * 250,
    }
    return pd.DataFrame(columns)


def cell_column() -> Any:
    return pd.DataFrame({"name": pd.Series(names(50_000), dtype=object)})


def objects(count: int) -> Any:
    elements = np.empty((count, 1), object)
    for index in range(count):
        properties = {"x": np.array([[float(index)]]), "y": np.full((1, 3), index, "f4")}
        elements[index, 0] = MatlabOpaque(properties, "Point")
    return MatlabOpaqueArray(elements, "Point")


#: What to write, and in which version.
BESIDE_PEER: dict[str, tuple[Callable[[], Any], str]] = {
    "a million strings, v7": (strings, "v7"),
    "a table of a million rows and 5 columns, v7": (table, "v7"),
    "a cell column of 50,000 rows, v7": (cell_column, "v7"),
    "a cell column of 50,000 rows, v7.3": (cell_column, "v7.3"),
}


def written(folder: Path, case: str, make: Callable[[], Any], version: str) -> Path:
    path = folder / ("".join(filter(str.isalnum, case)) + ".mat")
    if not path.exists():
        matio.save_to_mat(unfinished := path.with_suffix(".partial"), {"value": make()}, version)
        unfinished.rename(path)
    return path


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def load(reader: str, path: Path) -> tuple[float, int]:
    """The seconds, and the bytes that it adds to the peak resident memory."""
    before, start = peak_bytes(), time.perf_counter()
    if reader == "mat-io":
        value = matio.load_from_mat(path)["value"]
    else:
        value = matgpu.load(path, device="cpu")["value"]
        # mat-io gives a DataFrame.
        value = value.to_pandas() if isinstance(value, matgpu.Table) else value
    return time.perf_counter() - start, peak_bytes() - before


def measure(reader: str, path: Path, runs: int) -> tuple[float, float]:
    """Medians, in seconds and in MiB."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        results = list(pool.map(load, [reader] * runs, [path] * runs))
    return median(one[0] for one in results), median(one[1] for one in results) / 2**20


def check(path: Path, made: Any) -> None:
    found = matgpu.load(path, device="cpu")["value"]
    if isinstance(found, matgpu.Table):
        pd.testing.assert_frame_equal(found.to_pandas(), made, check_dtype=False)
    elif found.tolist() != made.tolist():
        raise SystemExit(f"{path} does not load as it was written")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "matgpu-objects")
    )
    parser.add_argument("--runs", type=int, default=5, help="of each load; mat-io gets at most 3")
    arguments = parser.parse_args()
    folder, runs = arguments.folder, arguments.runs
    folder.mkdir(parents=True, exist_ok=True)

    print("| Case | matgpu, s | mat-io, s | Ratio |\n|---|---|---|---|")
    for case, (make, version) in BESIDE_PEER.items():
        path = written(folder, case, make, version)
        check(path, make())
        ours, theirs = measure("matgpu", path, runs)[0], measure("mat-io", path, min(runs, 3))[0]
        print(f"| {case} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)

    print("\n| Objects | Version | s | µs each | MiB added | KiB each |\n|---|---|---|---|---|---|")
    for version in ("v7", "v7.3"):
        for count in (1000, 10_000, 100_000):
            path = written(folder, f"{count} objects {version}", partial(objects, count), version)
            seconds, memory = measure("matgpu", path, runs)
            each = f"{seconds / count * 1e6:.1f} | {memory:.0f} | {memory * 1024 / count:.1f}"
            print(f"| {count:,} | {version} | {seconds:.3f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
