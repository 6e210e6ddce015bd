#!/usr/bin/env python3
"""Write the benchmark's MAT-files, in parallel, keeping those that are already there."""

import argparse
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

import arrays
import writers
from arrays import Variables

Make = Callable[[Generator, int, int], Variables]


@dataclass(frozen=True)
class Workload:
    save: Callable[[Path, Variables], None]
    #: From a generator, a size in bytes and the file's number.
    make: Make
    files: int = 1
    on_request: bool = False


def one(make: Callable[[Generator, int], Any], scale: float = 1) -> Make:
    return lambda rng, size, _: {"A": make(rng, int(size * scale))}


def noises(count: int, scale: float) -> Make:
    return lambda rng, size, _: {
        f"A{n}": arrays.noise(rng, int(size * scale)) for n in range(1, count + 1)
    }


def noise_of(size: int) -> Make:
    return lambda rng, *_: {"A": arrays.noise(rng, size)}


WORKLOADS = {
    "v4_noise": Workload(writers.v4, one(arrays.noise)),
    "v6_tiny": Workload(writers.v6, noise_of(0)),
    "v6_noise": Workload(writers.v6, one(arrays.noise)),
    "v6_kspace": Workload(writers.v6, one(arrays.kspace)),
    "v6_image": Workload(writers.v6, one(arrays.image)),
    "v7_noise": Workload(writers.v7, one(arrays.noise)),
    "v7_field": Workload(writers.v7, one(arrays.field)),
    "v7_image": Workload(writers.v7, one(arrays.image)),
    "v7_kspace": Workload(writers.v7, one(arrays.kspace)),
    "v7_mask": Workload(writers.v7, one(arrays.mask)),
    "v7_struct": Workload(writers.v7, one(arrays.struct)),
    "v7_medium": Workload(writers.v7, noise_of(16 << 20)),
    "v7_many": Workload(writers.v7, noises(8, 1 / 8)),
    "v7_cells": Workload(writers.v7, one(arrays.cells)),
    "v7_sparse": Workload(writers.v7, one(arrays.sparse)),
    "v7_samples": Workload(writers.v7, arrays.sample, files=1000),
    "v73_plain": Workload(writers.v73_plain, one(arrays.noise)),
    "v73_noise": Workload(writers.v73, one(arrays.noise)),
    "v73_image": Workload(writers.v73, one(arrays.image)),
    "v73_across": Workload(partial(writers.v73, across=True), one(arrays.noise)),
    # Shaped like public data sets.
    "v7_two_values": Workload(writers.v7, one(arrays.two_values, 0.53)),
    "v7_photos": Workload(writers.v7, one(arrays.photos, 0.3)),
    "v73_photos": Workload(writers.v73, one(arrays.photos, 0.3)),
    "v73_cine": Workload(partial(writers.v73, across=True), one(arrays.cine, 0.75)),
    "v7_recording": Workload(writers.v7, one(arrays.recording, 0.5)),
    "v7_ragged": Workload(writers.v7, one(arrays.ragged, 0.56)),
    "v73_ragged": Workload(writers.v73_cell, one(arrays.ragged, 0.56)),
    # For python_api.py.
    "v7_events": Workload(writers.v7, one(arrays.events), on_request=True),
    "v7_names": Workload(writers.v7, one(arrays.file_names), on_request=True),
    # Streams unlike those that the inflaters were tuned on; smaller, as some deflate slowly.
    "v7_level1": Workload(partial(writers.v7, level=1), one(arrays.image, 1 / 4)),
    "v7_level9": Workload(partial(writers.v7, level=9), one(arrays.field, 1 / 4)),
    "v7_sensor": Workload(writers.v7, one(arrays.sensor, 1 / 4)),
    "v7_random": Workload(writers.v7, one(arrays.random_bytes, 1 / 4)),
    "v7_text": Workload(writers.v7, one(arrays.text, 1 / 4)),
    "v7_fixed": Workload(partial(writers.v7, strategy=zlib.Z_FIXED), one(arrays.sensor, 1 / 4)),
    "v4_huge": Workload(writers.v4, one(arrays.noise, 10), on_request=True),
    "v6_huge": Workload(writers.v6, noises(5, 2), on_request=True),
    "v73_huge": Workload(writers.v73, one(arrays.noise, 10), on_request=True),
    "v73_references": Workload(writers.v73_cell, one(arrays.references), on_request=True),
    # For wide.py, which makes them in several sizes.
    "v4_prices": Workload(writers.v4, one(arrays.prices), on_request=True),
    "v6_eeg": Workload(writers.v6, one(arrays.eeg), on_request=True),
    "v7_eeg": Workload(writers.v7, one(arrays.eeg), on_request=True),
    "v73_eeg": Workload(writers.v73, one(arrays.eeg), on_request=True),
    "v7_radar": Workload(writers.v7, one(arrays.radar), on_request=True),
    "v6_trials": Workload(writers.v6, one(arrays.trials), on_request=True),
    "v7_variables": Workload(writers.v7, arrays.variables, on_request=True),
    "v7_trials": Workload(writers.v7, one(arrays.trials), on_request=True),
    "v7_graph": Workload(writers.v7, one(arrays.sparse, 4), on_request=True),
}


@dataclass(frozen=True)
class Store:
    """A folder of workloads of one size."""

    folder: Path
    mib: float

    def paths(self, name: str) -> list[Path]:
        files = WORKLOADS[name].files
        stems = [name] if files == 1 else [f"{name}/{number:04}" for number in range(files)]
        return [self.folder / f"{stem}.mat" for stem in stems]

    def contents(self, name: str) -> Iterator[Variables]:
        """The variables of each of the workload's files, made afresh from the seed."""
        rng, workload = np.random.default_rng(0), WORKLOADS[name]
        size = int(self.mib * 2**20)
        return (workload.make(rng, size, number) for number in range(workload.files))

    def prepare_one(self, name: str) -> None:
        paths = self.paths(name)
        if all(path.exists() for path in paths):
            for path in paths:
                with path.open("rb") as file:
                    while file.read(1 << 22):
                        pass
            return
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, variables in zip(paths, self.contents(name), strict=True):
            # An interrupted run must not leave a short file that the next one keeps.
            partial_file = path.with_suffix(".part")
            WORKLOADS[name].save(partial_file, variables)
            partial_file.replace(path)

    def prepare(self, names: Iterable[str]) -> None:
        """Write the missing workloads, and read the others into the page cache."""
        with ProcessPoolExecutor() as pool:
            list(pool.map(self.prepare_one, dict.fromkeys(names)))


def add_store_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mib", type=int, default=512, help="size of a large array (default 512)")
    parser.add_argument(
        "--data",
        type=Path,
        help="folder of workloads of that size (default: a temporary one, kept)",
    )


def open_store(args: argparse.Namespace) -> Store:
    return Store(args.data or Path(tempfile.gettempdir(), f"matgpu-{args.mib}MiB"), args.mib)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Names: " + " ".join(WORKLOADS))
    usual = [name for name, workload in WORKLOADS.items() if not workload.on_request]
    parser.add_argument("names", nargs="*", default=usual, metavar="NAME")
    add_store_arguments(parser)
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(WORKLOADS):
        parser.error(f"no such workload: {' '.join(unknown)}")
    store = open_store(args)
    store.prepare(args.names)
    print(store.folder)


if __name__ == "__main__":
    main()
