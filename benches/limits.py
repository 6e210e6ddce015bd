#!/usr/bin/env python3
"""Time files that ask for too much, and files of ten times the usual size, in 1 GiB of memory."""

import argparse
import struct
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import programs
import report

CELL, CHAR, SPARSE, DOUBLE = 1, 4, 5, 6
MI_INT8, MI_INT32, MI_UINT32, MI_DOUBLE, MI_MATRIX, MI_COMPRESSED, MI_UTF8 = 1, 5, 6, 9, 14, 15, 16
HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
LARGEST = 2**31 - 1


def element(kind: int, data: bytes) -> bytes:
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def head(kind: int, shape: tuple[int, ...], name: str) -> bytes:
    flags = element(MI_UINT32, struct.pack("<II", kind, 0))
    extents = element(MI_INT32, struct.pack(f"<{len(shape)}i", *shape))
    return flags + extents + element(MI_INT8, name.encode())


def matrix(kind: int, shape: tuple[int, ...], body: bytes = b"", name: str = "") -> bytes:
    return element(MI_MATRIX, head(kind, shape, name) + body)


def doubles(rows: int, columns: int, name: str = "") -> bytes:
    return matrix(DOUBLE, (rows, columns), element(MI_DOUBLE, b"\1" * 8 * rows * columns), name)


def cells(count: int, child: bytes) -> bytes:
    return matrix(CELL, (count, 1), child * count, "c")


def nested(depth: int) -> bytes:
    level, core = head(CELL, (1, 1), "c"), doubles(1, 1)
    lengths = (len(level) + inside * (8 + len(level)) + len(core) for inside in range(depth))
    tags = [struct.pack("<II", MI_MATRIX, length) for length in lengths]
    return b"".join(tag + level for tag in reversed(tags)) + core


def save(path: Path, *arrays: bytes) -> Path:
    streams = (zlib.compress(array, 1) for array in arrays)
    path.write_bytes(
        HEADER + b"".join(struct.pack("<II", MI_COMPRESSED, len(s)) + s for s in streams)
    )
    return path


def greedy_files(path: Path) -> Iterator[tuple[str, Path]]:
    """Each is written over the one before."""
    no_indices = element(MI_INT32, b"") * 2
    terabytes = (1 << 20, 1 << 20)
    yield (
        "terabytes of doubles",
        save(path, matrix(DOUBLE, terabytes, element(MI_DOUBLE, b""), "A")),
    )
    yield (
        "terabytes of text without data",
        save(path, matrix(CHAR, terabytes, element(MI_UTF8, b""), "A")),
    )
    yield "sparse with 2³¹ - 1 columns", save(path, matrix(SPARSE, (1, LARGEST), no_indices, "A"))
    yield (
        "400 MiB of UTF-8",
        save(path, matrix(CHAR, (1, 400 << 20), element(MI_UTF8, b"a" * (400 << 20)), "A")),
    )
    yield "100,000 nested cells", save(path, nested(100_000))
    yield "10 million scalars in cells", save(path, cells(10_000_000, doubles(1, 1)))
    yield "10 million `{}`", save(path, cells(10_000_000, matrix(CELL, (0, 0))))
    yield "2 million variables", save(path, *(doubles(1, 1, f"x{n}") for n in range(2_000_000)))
    bad = programs.ROOT / "fixtures/bad"
    yield "terabytes of doubles in v7.3", bad / "terabytes.mat"
    yield "a v7.3 reference cycle", bad / "reference_cycle.mat"
    yield "v7.3 references that multiply at each level", bad / "reference_fanout.mat"


def large_loads(folder: Path, tenths: int) -> Iterator[tuple[str, programs.Command]]:
    path, count = folder / "large.mat", 1000 * tenths
    load: programs.Command = ["load", "--to", "host"]
    save(path, cells(50 * count, doubles(4, 4)))
    yield "load 500,000 cells of 4x4 doubles", [*load, path]
    yield "list them", ["info", path, "--depth", "9"]
    yield "export them to `.npz`", ["export", path, "-o", folder / "out.npz"]
    yield (
        "load 10,000 of them by path",
        [*load, path, *(f"--var=c{{{n + 1}}}" for n in range(count))],
    )
    save(path, *(doubles(4, 4, f"x{n}") for n in range(count)))
    yield "load 10,000 variables", [*load, path]
    yield "load them by name", [*load, path, *(f"--var=x{n}" for n in range(count))]
    files = [save(folder / f"{n}.mat", doubles(32, 32, "x")) for n in range(count)]
    yield "load 10,000 files of 8 KiB of doubles", [*load, *files]
    save(path, cells(5000 * count, element(MI_MATRIX, b"")))
    yield "load 50 million unassigned cells", [*load, path]
    save(path, cells(5000 * count, doubles(0, 0)))
    yield "load 50 million cells that each store `[]` in full", [*load, path]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    matgpu = programs.find("matgpu")

    def capped(arguments: programs.Command) -> programs.Finished:
        return programs.run(["prlimit", f"--as={1 << 30}", matgpu, *arguments], 120)

    def outcome(arguments: programs.Command) -> str:
        start = time.perf_counter()
        try:
            return f"done, {capped(arguments).seconds:.1f} s"
        except programs.Failure as failure:
            is_clean = str(failure).startswith("exit status 1:") and "signal" not in str(failure)
            verdict = "refused" if is_clean else f"**{failure}**"
            return f"{verdict}, {time.perf_counter() - start:.1f} s"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{report.machine(None)}.\n")
        print("| File | `info` | `load` | `check` | `export` |\n|---|---|---|---|---|")
        commands: list[programs.Command] = [
            *(["info"], ["load", "--to", "host"], ["check"]),
            ["export", "-o", folder / "out.npz"],
        ]
        for what, path in greedy_files(folder / "greedy.mat"):
            print(
                f"| {what} | {' | '.join(outcome([*one, path]) for one in commands)} |", flush=True
            )

        print("\n| Work | A tenth | In full |\n|---|---|---|")
        tenth, full = (
            {what: capped(line) for what, line in large_loads(folder, n)} for n in (1, 10)
        )
        for what, done in tenth.items():
            figures = (f"{one.seconds:.2f} s, {one.peak_mib:.0f} MiB" for one in (done, full[what]))
            print(f"| {what} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
