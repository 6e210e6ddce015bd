#!/usr/bin/env python3
"""Time matgpu.save beside SciPy, h5py and a bare write, and compare the sizes with zlib's."""

import argparse
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

import arrays
import matgpu
import writers

LARGE = ["noise", "field", "image", "kspace", "mask"]
OTHERS = ["sensor", "text", "eeg", "radar", "prices", "recording", "photos", "random_bytes"]
#: The peers are too slow for the whole of a workload.
SAMPLE = 16 << 20


def make(name: str, size: int) -> Any:
    return getattr(arrays, name)(np.random.default_rng(0), size)


def seconds(work: Callable[[], object], runs: int, *outputs: Path) -> float:
    """The median time. Replacing a file makes ext4 flush the new one, so none is there."""
    times = []
    for _ in range(runs):
        for output in outputs:
            output.unlink(missing_ok=True)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def bare_write(path: Path, data: bytes, sync: bool) -> None:
    with path.open("wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file)


def save_h5py(path: Path, array: Any) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("A", data=array.T, compression="gzip", compression_opts=3)


def on_gpu(array: Any) -> Any:
    import cupy

    return cupy.asarray(array)


def speeds(out: Path, args: argparse.Namespace) -> None:
    print("GB/s of input without and with the sync; then as a share of a bare write of the output")
    for name in args.workloads:
        sample = make(name, SAMPLE)
        peers = {
            "savemat": partial(scipy.io.savemat, out, {"A": sample}, do_compression=True),
            "h5py": partial(save_h5py, out, sample),
        }
        for label, peer in peers.items():
            print(f"{name:7} {label:26} {sample.nbytes / seconds(peer, 1, out) / 1e9:6.3f}")
        host = make(name, args.mib << 20)
        plain = seconds(partial(scipy.io.savemat, out, {"A": host}), 1, out)
        print(f"{name:7} {'savemat, uncompressed':26} {host.nbytes / plain / 1e9:6.3f}")
        cases = [("host", host, "6", None), ("host", host, "7", 2)]
        cases += [("host", host, version, None) for version in ("7", "7.3")]
        cases += [("host, C order", np.ascontiguousarray(host), "7", None)] * (name == LARGE[0])
        if matgpu.device_count():
            device = on_gpu(host)
            cases += [("GPU", device, version, 2) for version in ("6", "7", "7.3")]
        for place, array, version, threads in cases:
            save = partial(matgpu.save, out, {"A": array}, format=version, threads=threads)  # type: ignore[arg-type]
            rates, shares = "", ""
            for sync, runs in [(False, args.runs), (True, 1)][: 1 + (name in args.synced)]:
                own = seconds(partial(save, sync=sync), runs, out)
                bare = seconds(partial(bare_write, out, out.read_bytes(), sync), runs, out)
                rates += f" {host.nbytes / own / 1e9:6.2f}"
                shares += f" {bare / own:5.0%}"
            label = f"v{version} {place}" + (f", {threads} threads" if threads else "")
            print(f"{name:7} {label:26}{rates:14}{shares}", flush=True)


def small(out: Path, args: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    cells = {out: {"A": arrays.cells(rng, 0)}}
    files = {out.with_stem(str(n)): arrays.sample(rng, 0, n) for n in range(1000)}
    savers: dict[str, Callable[[Path, Any], object]] = {
        "savemat v7": partial(scipy.io.savemat, do_compression=True),
        "matgpu v7": partial(matgpu.save, sync=False),
        "matgpu v7, synced": matgpu.save,
        "matgpu v7.3": partial(matgpu.save, format="7.3", sync=False),
        "savemat v6": scipy.io.savemat,
        "matgpu v6": partial(matgpu.save, format="6", sync=False),
    }

    def write_all(write: Callable[[Path, Any], object], contents: dict[Path, Any]) -> None:
        for path, variables in contents.items():
            write(path, variables)

    for name, contents in [("50,000 cells", cells), ("1,000 files", files)]:
        for label, write in savers.items():
            took = seconds(partial(write_all, write, contents), 1, *contents)
            print(f"{name:13} {label:18} {took:6.3f} s", flush=True)


def sizes(out: Path, args: argparse.Namespace) -> None:
    print("The file's size over that of zlib at level 3: v7 and v7.3, by the host and by the GPU")
    data = {name: make(name, SAMPLE // 2) for name in LARGE + OTHERS}
    rng = np.random.default_rng(1)
    data |= {f"{n} doubles": rng.choice(rng.random(n), 1 << 20) for n in (4, 30, 500)}
    data |= {path.name: np.fromfile(path, "u1") for path in args.files}
    for name, array in data.items():
        raw = array.tobytes("F")
        planes = (
            array.real.tobytes("F") + array.imag.tobytes("F") if array.dtype.kind == "c" else raw
        )
        chunks = [raw[start : start + 65536] for start in range(0, len(raw), 65536)]
        reference = {
            "7": len(zlib.compress(planes, 3)),
            "7.3": sum(len(zlib.compress(chunk, 3)) for chunk in chunks),
        }
        line = f"{name:14} zlib {reference['7'] / len(raw):.3f}"
        for deflate in ["cpu", "gpu"][: 1 + (matgpu.device_count() > 0)]:
            for version, size in reference.items():
                matgpu.save(out, {"A": array}, format=version, deflate=deflate, sync=False)  # type: ignore[arg-type]
                line += f" {out.stat().st_size / size:5.2f}"
        print(line, flush=True)


def loads(out: Path, args: argparse.Namespace) -> None:
    print("Milliseconds to load onto the GPU: the peer's file, then ours by the host and the GPU")
    data = {name: make(name, args.mib << 18) for name in args.workloads}
    with ThreadPoolExecutor() as pool:
        for name, array in data.items():
            pool.submit(
                scipy.io.savemat, out.with_stem(f"{name}7"), {"A": array}, do_compression=True
            )
            pool.submit(writers.v73, out.with_stem(f"{name}7.3"), {"A": array})
    for name, array in data.items():
        for version in ("7", "7.3"):
            times = [seconds(partial(matgpu.load, out.with_stem(name + version)), 9)]
            for deflate in ("cpu", "gpu"):
                matgpu.save(out, {"A": array}, format=version, deflate=deflate, sync=False)
                times.append(seconds(partial(matgpu.load, out), 9))
            print(f"{name:7} v{version:4}", *(f"{took * 1e3:6.1f}" for took in times), flush=True)


def main() -> None:
    suites = {suite.__name__: suite for suite in (speeds, small, sizes, loads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=suites)
    parser.add_argument("--folder", type=Path, help="where to write; by default a temporary one")
    parser.add_argument("--mib", type=int, default=512, help="of a workload; loads take a quarter")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workloads", nargs="+", default=LARGE)
    parser.add_argument("--synced", nargs="*", default=LARGE, help="those to time with a sync too")
    parser.add_argument("--files", nargs="*", type=Path, default=[], help="more bytes for sizes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for name in args.suites:
            suites[name](Path(folder) / "out.mat", args)


if __name__ == "__main__":
    main()
