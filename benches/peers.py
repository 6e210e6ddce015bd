"""Time the other ways to load a MAT-file."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import h5py
import numpy as np
import scipy.io

import programs
from arrays import Array
from cases import Case
from workloads import Store

PROGRAMS = {"libmatio": "matio-peer", "matfile": "matfile-peer", "C API": "c-api"}
THROUGH_C = ("v6_noise", "v7_noise", "v73_noise")
MATFILE_CANNOT = (
    "v4_",
    "v73_",
    "v7_struct",
    "v7_cells",
    "v7_sparse",
    "v6_trials",
    "v7_trials",
    "v7_graph",
)
UNCOMPRESSED = ("v4_", "v6_", "v73_plain")
SLOW_SECONDS = 1


@dataclass(frozen=True)
class Job:
    """A peer and what it is to do. Cases that differ only in matgpu's options share a job."""

    peer: str
    case: Case


def jobs_for(case: Case) -> dict[str, Job]:
    """The peers that can do what `case` does, by their names in a result."""
    if case.workload.endswith("_huge"):
        return {}
    if case.to == "info":
        return {"Python": Job("h5py visit", case)} if case.workload.startswith("v73_") else {}
    plain = Case(f"{case.workload}/host")
    conversions = "".join(f"/{key}={value}" for key, value in case.conversions.items())
    alike = Case(f"{case.workload}/{'gpu' if case.to == 'gpu' else 'host'}{conversions}")
    if not conversions:
        names = ["libmatio"] + ([] if case.workload.startswith(MATFILE_CANNOT) else ["matfile"])
        jobs = {"Python": Job("Python", alike)} | {name: Job(name, plain) for name in names}
        if case.workload in THROUGH_C and not case.options:
            jobs["C API"] = Job("C API", case)
        return jobs
    if "frame" in case.conversions:
        return {"Python": Job("Python", alike), "Python, whole": Job("Python", plain)}
    if case.to == "gpu":
        return {}
    return {"Python": Job("Python", alike), "NumPy alone": Job("NumPy alone", alike)}


def read(path: Path, frame: int | None) -> Iterator[Array]:
    """Every numeric array of a file, by SciPy or, for v7.3, h5py."""
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            array = file["A"][() if frame is None else frame].T
            if array.dtype == object:
                yield from (file[reference][()].T for reference in array.flat)
            else:
                yield array.T.view(f"c{array.itemsize}").T if array.dtype.names else array
        return
    values = [value for name, value in scipy.io.loadmat(path).items() if name[0] != "_"]
    while values:
        value = values.pop()
        if not isinstance(value, np.ndarray):
            values += [value.data, value.indices, value.indptr]
        elif value.dtype.names:
            values += value.item()
        elif value.dtype == object:
            values += value.ravel().tolist()
        elif value.dtype.kind != "U":
            yield value if frame is None else value[:, :, frame]


def convert(array: Array, case: Case) -> Array:
    if dtype := case.options.get("dtype"):
        array = array.astype(dtype)
    return np.ascontiguousarray(array) if case.options.get("order") == "row" else array


def load(paths: list[Path], case: Case) -> list[Array]:
    frame = int(case.options["frame"]) - 1 if "frame" in case.options else None
    return [convert(array, case) for path in paths for array in read(path, frame)]


def loader_to_gpu(arrays: Callable[[], list[Array]]) -> Callable[[], Any]:
    import torch  # Slow to import, and needed only with a GPU.

    torch.zeros(1).cuda()

    def upload() -> list[Any]:
        tensors = [torch.from_numpy(array).cuda() for array in arrays()]
        torch.cuda.synchronize()
        return tensors

    return upload


def visit(path: Path) -> list[tuple[int, ...]]:
    with h5py.File(path) as file:
        return [file[reference].shape for reference in file["A"][()].flat]


def load_times(
    program: Path, repeat: int, arguments: programs.Command, timeout: float
) -> list[float]:
    """The seconds of each load by one of `PROGRAMS`."""
    output = programs.run([program, str(repeat), *arguments], timeout).output
    return [float(line) for line in output.split()]


def stopwatch(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    _freed_after_timing = action()
    return time.perf_counter() - start


def median_of(timer: Callable[[], float], repeat: int, slow_seconds: float) -> float:
    """What is slow is timed only once."""
    first = timer()
    more = 0 if first > slow_seconds else repeat - 1
    return median([first, *(timer() for _ in range(more))])


@dataclass(frozen=True)
class Peers:
    store: Store
    repeat: int
    timeout: float
    #: Those of `PROGRAMS` that are present.
    found: dict[str, Path]

    def timer(self, job: Job) -> Callable[[], float]:
        paths = self.store.paths(job.case.workload)
        if job.peer in PROGRAMS:
            # The C API repeats within a process where the command does, as first loads warm up.
            repeat = self.repeat if job.peer == "C API" and job.case.to != "pinned" else 1
            options = job.case.arguments() if job.peer == "C API" else []
            arguments: programs.Command = [*options, *paths]
            program = self.found[job.peer]
            return lambda: median(load_times(program, repeat, arguments, self.timeout))
        if job.peer == "h5py visit":
            return partial(stopwatch, partial(visit, paths[0]))
        if job.peer == "NumPy alone":
            return partial(stopwatch, partial(convert, next(read(paths[0], None)), job.case))
        if job.case.to == "gpu":
            return partial(stopwatch, loader_to_gpu(partial(load, paths, job.case)))
        return partial(stopwatch, partial(load, paths, job.case))

    def time_one(self, job: Job) -> float | str:
        """The median seconds, or why there are none."""
        try:
            return median_of(self.timer(job), self.repeat, SLOW_SECONDS)
        except Exception as error:  # A peer may fail in any way without stopping the others.
            return repr(error)

    def time_all(self, jobs: Iterable[Job], processes: int) -> dict[Job, float | str]:
        """Inflating needs only a core, so such jobs overlap; the others run alone."""
        present = [j for j in dict.fromkeys(jobs) if j.peer in self.found or j.peer not in PROGRAMS]
        alone = [
            job
            for job in present
            if job.peer == "C API" or job.case.workload.startswith(UNCOMPRESSED)
        ]
        together = [job for job in present if job not in alone]
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            times = dict(zip(together, pool.map(self.time_one, together), strict=True))
            return times | {job: pool.submit(self.time_one, job).result() for job in alone}
