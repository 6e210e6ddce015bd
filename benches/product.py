"""Time matgpu through its command line, and check its values."""

import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import arrays
import programs
from arrays import Array
from cases import Case, Result
from programs import Failure
from workloads import Store

TINY = "v6_tiny"


def converted(array: Array, case: Case) -> Array:
    """What the slice and the cast of `case` make of `array`, by MATLAB's rules."""
    if frame := case.options.get("frame"):
        array = array[:, :, int(frame) - 1]
    dtype = np.dtype(case.options.get("dtype", array.dtype))
    if dtype.kind in "iu" and array.dtype.kind == "f":
        whole = np.trunc(array)
        whole += np.trunc(2 * (array - whole))
        array = whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return array.astype(dtype, copy=False)


def compare(export: Path, saved: dict[str, Array], case: Case) -> None:
    with np.load(export) as npz:
        if len(npz.files) != len(saved):
            raise Failure(f"{len(npz.files)} arrays, expected {len(saved)}")
        for name, array in saved.items():
            got, want = (
                npz[npz.files[0] if "frame" in case.options else name],
                converted(array, case),
            )
            # A sparse matrix may have indices of any width.
            index = name.endswith(("/indices", "/indptr", "/shape"))
            if not index and got.dtype != want.dtype:
                raise Failure(f"{name} is {got.dtype}, expected {want.dtype}")
            if not np.array_equal(got, want):
                raise Failure(f"{name} differs from the array that was saved")


@dataclass(frozen=True)
class Matgpu:
    program: Path
    store: Store
    repeat: int
    timeout: float

    def run(self, *arguments: str | Path) -> programs.Finished:
        return programs.run([self.program, *arguments], self.timeout)

    @cache  # noqa: B019 - the one instance lives as long as the program.
    def idle_mib(self, to: str) -> float:
        return self.run("load", *self.store.paths(TINY), "--to", to).peak_mib

    def time(self, case: Case, result: Result) -> None:
        paths = self.store.paths(case.workload)
        if case.to == "info":
            listings = (self.run("info", paths[0], "--depth", "9") for _ in range(self.repeat))
            result.seconds = [listing.seconds for listing in listings]
            return
        # Within one process, a repeat could reuse the memory that the load before it pinned.
        processes, repeat = (self.repeat, 1) if case.to == "pinned" else (1, self.repeat)
        for _ in range(processes):
            done = self.run("load", *paths, *case.arguments(), "--json", "--repeat", str(repeat))
            report = json.loads(done.output)
            result.seconds += report["seconds"]
            result.startup_seconds, result.bytes = report["startup_seconds"], report["bytes"]
            result.inflate = sorted({a["inflate"] for a in report["arrays"] if a.get("inflate")})
            result.added_mib = max(0, done.peak_mib - self.idle_mib(case.to))

    def check(self, cases: list[Case]) -> dict[Case, str | None]:
        """What is wrong, if anything, with each case's export of their workload's first file."""
        workload = cases[0].workload
        path = self.store.paths(workload)[0]
        saved = dict(arrays.leaves(next(self.store.contents(workload))))
        faults: dict[Case, str | None] = dict.fromkeys(cases)
        for case in cases:
            with tempfile.TemporaryDirectory(dir=self.store.folder) as scratch:
                export = Path(scratch, "export.npz")
                try:
                    self.run("export", path, "-o", export, *case.arguments())
                    compare(export, saved, case)
                except Exception as error:  # A bad archive fails this case, not the run.
                    faults[case] = f"export: {error!r}"
        return faults
