#!/usr/bin/env python3
"""Time loads under other conditions than the best: few threads, a cold cache, a whole process."""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import programs
import report
import workloads
from peers import stopwatch

NAMES = ("v6_noise", "v7_noise", "v7_image", "v73_noise", "v7_medium")
THREADS = (2, 4, 16)
READ_BYTES = 2 << 20


def forget(path: Path) -> None:
    """Drops the file from the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_plainly(path: Path, threads: int) -> None:
    with path.open("rb") as file, ThreadPoolExecutor(threads) as pool:
        offsets = range(0, path.stat().st_size, READ_BYTES)
        list(pool.map(lambda offset: len(os.pread(file.fileno(), READ_BYTES, offset)), offsets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads.add_store_arguments(parser)
    store = workloads.open_store(parser.parse_args())
    store.prepare(NAMES)
    gpu, matgpu = report.gpu_name(), programs.find("matgpu")

    def load(path: Path, *options: object) -> tuple[float, float]:
        """The median seconds of the loads, and those of the whole process."""
        to = "gpu" if gpu else "host"
        command: list[str | Path] = [matgpu, "load", path, "--json", "--to", to]
        finished = programs.run([*command, *map(str, options)], 120)
        return median(json.loads(finished.output)["seconds"]), finished.seconds

    print(f"{report.machine(gpu)}. Milliseconds for a load to the {'GPU' if gpu else 'host'}.\n")
    columns = [*(f"{count} threads" for count in THREADS), "Whole process", "Cold", "Disk alone"]
    print(f"| Workload | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in NAMES:
        path = store.paths(name)[0]
        seconds = [load(path, "--repeat", 5, "--threads", count)[0] for count in THREADS]
        seconds.append(median(load(path)[1] for _ in range(3)))
        cold, disk = [], []
        for threads in (1, 16):
            forget(path)
            cold.append(load(path)[0])
            forget(path)
            disk.append(stopwatch(partial(read_plainly, path, threads)))
        cells = (report.number(figure * 1e3) for figure in (*seconds, min(cold), min(disk)))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
