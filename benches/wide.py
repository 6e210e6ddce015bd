#!/usr/bin/env python3
"""Time each kind of load against the quickest peer: in three sizes, through every interface, on few
threads, as a whole process and from a cold cache. It needs the Python package to be installed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import matgpu
import peers
import programs
import report
from cases import Case
from workloads import Store

SIZES = {"32 KiB": 1 / 32, "3 MiB": 3, "100 MiB": 100}
PLAIN = (
    "v4_prices",
    "v6_eeg",
    "v7_eeg",
    "v73_eeg",
    "v7_radar",
    "v6_trials",
    "v7_trials",
    "v7_variables",
    "v7_graph",
)
OPTIONS = (
    "v6_eeg/{}/frame=5",
    "v73_eeg/{}/frame=5",
    "v6_eeg/{}/order=row",
    "v6_eeg/{}/dtype=float32",
)
THREADS = (2, 4, 16)
TIMEOUT, SLOW_SECONDS = 120, 0.3
find_matgpu = cache(partial(programs.find, "matgpu"))


def cases(has_gpu: bool) -> Iterator[Case]:
    for to in ("host", "gpu") if has_gpu else ("host",):
        yield from (Case(f"{name}/{to}") for name in PLAIN)
        yield from (Case(pattern.format(to)) for pattern in OPTIONS)
    if has_gpu:
        yield from (Case(f"{name}/pinned") for name in ("v6_eeg", "v7_eeg"))


@cache
def program(name: str) -> Path | None:
    with suppress(programs.Failure):
        return programs.find(name)
    print(f"leaving out {name}", file=sys.stderr)
    return None


def repeats(path: Path) -> int:
    size = path.stat().st_size
    return 3 if size > 16 << 20 else 15 if size > 256 << 10 else 101


def timed(path: Path, action: Callable[[], Any]) -> float:
    """As often as the programs repeat, since a processor gets used to a small file."""
    return peers.median_of(partial(peers.stopwatch, action), repeats(path), SLOW_SECONDS)


@cache
def python_seconds(path: Path, case: Case) -> tuple[float, float]:
    """The seconds of a whole load, and of what follows reading: converting, or uploading."""
    load = partial(peers.load, [path], case)
    if case.to == "gpu":
        whole, rest = peers.loader_to_gpu(load), peers.loader_to_gpu(load().copy)
    else:
        arrays = list(peers.read(path, None)) if case.options else []
        whole, rest = load, lambda: [peers.convert(array, case) for array in arrays]
    return timed(path, whole), timed(path, rest)


@cache
def compiled_seconds(path: Path) -> list[tuple[float, float]]:
    """For each compiled peer that reads the file: the seconds of a load, and of a whole process."""
    names = [
        "matio-peer",
        *([] if path.stem.startswith(peers.MATFILE_CANNOT) else ["matfile-peer"]),
    ]
    found = []
    for peer in filter(None, map(program, names)):
        once = programs.run([peer, "1", path], TIMEOUT)
        is_slow = once.seconds > SLOW_SECONDS
        times = (
            [float(once.output)]
            if is_slow
            else peers.load_times(peer, repeats(path), [path], TIMEOUT)
        )
        found.append((median(times), once.seconds))
    return found


@cache
def python_start(to_gpu: bool) -> float:
    code = "import scipy.io" + ("; import torch; torch.zeros(1).cuda()" if to_gpu else "")
    return programs.run([sys.executable, "-c", code], TIMEOUT).seconds


def quickest_peer(path: Path, case: Case) -> tuple[float, float]:
    """The seconds of a load and of a whole process.

    Compiled peers only read whole files to the host, so they are charged what converting or
    uploading takes in Python. No peer is charged for pinning.
    """
    to_gpu = case.to == "gpu"
    if case.to == "pinned":
        case = Case(f"{case.workload}/host")
    elif to_gpu and "frame" not in case.options:
        case = Case(f"{case.workload}/gpu")  # PyTorch converts on the GPU in next to no time.
    python, added = python_seconds(path, case)
    compiled = compiled_seconds(path)
    processes = [] if to_gpu else [process + added for _, process in compiled]
    return (
        min([python, *(load + added for load, _ in compiled)]),
        min([python_start(to_gpu) + python, *processes]),
    )


def python_load(path: Path, case: Case) -> Callable[..., Any]:
    words = case.arguments()
    options = dict(zip(words[::2], words[1::2], strict=True))
    return partial(
        matgpu.load,
        path,
        options.get("--var"),
        device={"host": "cpu", "gpu": "cuda"}.get(case.to, case.to),
        order="C" if "--order" in options else "F",
        dtype=options.get("--dtype"),
    )


def cold(path: Path, action: Callable[[], Any]) -> float:
    """The median seconds, with the file dropped from the page cache each time."""
    times = []
    with path.open("rb") as file:
        os.fsync(file.fileno())
        for _ in range(3):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            times.append(peers.stopwatch(action))
    return median(times)


@cache
def disk_seconds(path: Path) -> float:
    """A plain read from a cold cache, on one thread or on many."""
    step = 2 << 20

    def read(mapper: Callable[..., Iterator[int]]) -> int:
        with path.open("rb") as file:
            offsets = range(0, path.stat().st_size, step)
            return sum(mapper(lambda offset: len(os.pread(file.fileno(), step, offset)), offsets))

    with ThreadPoolExecutor(16) as pool:
        return min(cold(path, partial(read, mapper)) for mapper in (map, pool.map))


def speed_ups(path: Path, case: Case) -> tuple[float, dict[str, float]]:
    """The seconds of the Rust library's load, and each way's speed over its peer's."""
    path.read_bytes()
    peer, peer_process = quickest_peer(path, case)
    arguments: programs.Command = [*case.arguments(), path]
    command: programs.Command = [find_matgpu(), "load", *arguments]
    printed = programs.run([*command, "--json", "--repeat", str(repeats(path))], TIMEOUT).output
    seconds = {"Rust": median(json.loads(printed)["seconds"])}
    if c_api := program("c-api"):
        seconds["C"] = median(peers.load_times(c_api, repeats(path), arguments, TIMEOUT))
    load = python_load(path, case)
    load()
    seconds["Python"] = timed(path, load)
    seconds |= {f"{count} threads": timed(path, partial(load, threads=count)) for count in THREADS}
    ratios = {name: peer / own for name, own in seconds.items()}
    runs = range(3 if case.to == "host" else 1)
    ratios["Process"] = peer_process / median(programs.run(command, TIMEOUT).seconds for _ in runs)
    ratios["Cold, of the disk"] = disk_seconds(path) / cold(path, load)
    return seconds["Rust"], ratios


def command_speed_ups(path: Path) -> Iterator[float]:
    """For `info`, `check` and `export`, as whole processes against a Python script's."""
    load, out = partial(peers.load, [path], Case(f"{path.stem}/host")), path.with_suffix(".npz")
    scripts: dict[tuple[str | Path, ...], Callable[[], Any]] = {
        ("info",): lambda: None,
        ("check",): load,
        ("export", "-o", out): lambda: np.savez(out, *load()),
    }
    for command, script in scripts.items():
        runs = (programs.run([find_matgpu(), *command, path], TIMEOUT) for _ in range(3))
        own = median(run.seconds for run in runs)
        yield (python_start(False) + peers.stopwatch(script)) / own
    out.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(tempfile.gettempdir(), "matgpu-wide")
    parser.add_argument("--data", type=Path, default=default, help="folder for the files, kept")
    folder, gpu = parser.parse_args().data, report.gpu_name()
    stores = {size: Store(folder / size.replace(" ", ""), mib) for size, mib in SIZES.items()}
    for store in stores.values():
        store.prepare(PLAIN)

    print(f"{report.machine(gpu)}. Speed-ups over the quickest peer; those under 2 are marked.\n")
    heading = None
    for size, store in stores.items():
        for case in cases(gpu is not None):
            seconds, ratios = speed_ups(store.paths(case.workload)[0], case)
            if not heading:
                heading = f"| Case | Size | ms | {' | '.join(ratios)} |"
                print(f"{heading}\n|---|--:|--:|{'--:|' * len(ratios)}")
            cells = (
                f"**{ratio:.2g}**" if ratio < 2 and "Cold" not in name else report.number(ratio)
                for name, ratio in ratios.items()
            )
            row = (f"`{case.name}`", size, report.number(seconds * 1e3), *cells)
            print(f"| {' | '.join(row)} |", flush=True)

    print("\n| Workload | Size | `info` | `check` | `export` |\n|---|--:|--:|--:|--:|")
    for (size, store), name in product(
        stores.items(), ("v6_eeg", "v7_eeg", "v73_eeg", "v6_trials")
    ):
        figures = map(report.number, command_speed_ups(store.paths(name)[0]))
        print(f"| `{name}` | {size} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
