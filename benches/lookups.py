#!/usr/bin/env python3
"""Time repeated lookups in one open file, beside h5py where it can read the file."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import matgpu
import report
import writers
from peers import stopwatch

#: What is done, the variables, and how matgpu and h5py do it with an open file.
Case = tuple[str, dict[str, Any], Callable[[Any], object], Callable[[Any], object]]


def cases(scale: float) -> Iterator[Case]:
    rng, count = np.random.default_rng(0), int(10_000 * scale)
    records = matgpu.StructArray([{"x": float(n), "y": rng.random(4)} for n in range(count)])

    def elements(file: Any) -> object:
        array = file["s"]
        return [array[0, n] for n in range(count)]

    def referents(file: Any) -> object:
        columns = list(file["s"].values())
        return [[file[column[n, 0]][()] for column in columns] for n in range(count)]

    yield f"`v[0, i]` over {count:,} struct elements", {"s": records}, elements, referents

    for total, taken in [(100_000, 100_000), (20_000, 200)]:
        names = [f"f{n}" for n in range(int(total * scale))]
        struct, wanted = {"s": dict.fromkeys(names, 1.0)}, names[:: total // taken]
        paths = [f"s.{name}" for name in wanted]

        def one_by_one(file: Any, paths: list[str] = paths) -> object:
            return [file.load(path, device="cpu") for path in paths]

        def members(file: Any, wanted: list[str] = wanted) -> object:
            group = file["s"]
            return [group[name][()] for name in wanted]

        what = f"{len(wanted):,} of {len(names):,} fields by path"
        yield f"{what}, one by one", struct, one_by_one, members
        at_once = partial(matgpu.MatFile.load, variables=paths, device="cpu")
        yield f"{what}, at once", struct, at_once, members

    trials = [f"t{n}" for n in range(int(300 * scale))]
    yield (
        f"the shapes of {len(trials)} trials of 0.5 MB",
        {"s": {name: rng.standard_normal((64, 2000), "f4") for name in trials}},
        lambda file: [file[f"s.{name}"].shape for name in trials],
        lambda file: [file["s"][name].shape for name in trials],
    )


def row(what: str, path: Path, ours: Callable[[Any], object], theirs: Any) -> None:
    matgpu.release_cached_memory()
    own = stopwatch(lambda: ours(matgpu.open(path)))
    peer = stopwatch(lambda: theirs(h5py.File(path))) if h5py.is_hdf5(path) else None
    print(f"| {what} | {report.number(own * 1e3)} | {report.peer_cell(peer, own)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="share of the full sizes")
    scale = parser.parse_args().scale
    print("| Case | ms | h5py |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.mat")
        for what, variables, ours, theirs in cases(scale):
            for version in ("6", "7", "7.3"):
                matgpu.save(path, variables, format=version, sync=False)
                row(f"{what}, v{version}", path, ours, theirs)
        data = np.random.default_rng(0).random((int(200_000 * scale), 16))
        with writers.create_v73(path) as file:
            writers.set_class(file.create_dataset("A", data=data, chunks=(1, 16), compression=3))
        step = len(data) // 100
        row(
            f"100 strided slices over {len(data):,} chunks",
            path,
            lambda file: [file["A"][:, n::step] for n in range(100)],
            lambda file: [file["A"][n::step] for n in range(100)],
        )


if __name__ == "__main__":
    main()
