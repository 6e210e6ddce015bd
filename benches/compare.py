#!/usr/bin/env python3
"""Time matgpu beside its peers, check its values, and print a Markdown table.

Exits with 1 if a case fails or gives wrong values; a missed target is only marked.
"""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import peers
import programs
import report
import suites
import workloads
from cases import Case, Result
from product import TINY, Matgpu
from programs import Failure

STARTED = time.monotonic()


def note(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=suites.DEFAULT,
        metavar="NAME",
        help="a suite, `all`, a workload, a pattern such as 'v73_*/gpu', or any case such as "
        f"v7_noise/gpu/inflate=cpu/threads=4 (default: {' '.join(suites.DEFAULT)})",
    )
    add("--list", action="store_true", help="list the suites and their cases")
    add("--matgpu", type=Path, default=os.environ.get("MATGPU_BIN"), help="default: build it")
    workloads.add_store_arguments(parser)
    add("--repeat", type=int, default=5, help="runs to take the median of (default 5)")
    add("--no-peers", action="store_true", help="time only matgpu")
    add("--no-check", action="store_true", help="do not check the values")
    add(
        "--jobs",
        type=int,
        default=max(1, report.cores() // 2),
        help="checks, and peers on compressed files, to run at once (default: half the cores)",
    )
    add("--timeout", type=float, default=120, help="seconds for one command (default 120)")
    add("--json", type=Path, help="where to save every figure (default: results.json in --data)")
    args = parser.parse_intermixed_args()
    try:
        args.cases = suites.select(args.names)
    except ValueError as error:
        parser.error(str(error))
    return args


def time_peers(results: dict[Case, Result], matgpu: Matgpu, processes: int) -> None:
    jobs = {case: peers.jobs_for(case) for case in results}
    found = {}
    for peer, program in peers.PROGRAMS.items():
        if not any(peer in named for named in jobs.values()):
            continue
        try:
            found[peer] = programs.find(program)
        except Failure as error:
            note(f"leaving out {peer}: {error}")
    timer = peers.Peers(matgpu.store, matgpu.repeat, matgpu.timeout, found)
    times = timer.time_all((job for named in jobs.values() for job in named.values()), processes)
    for job, outcome in times.items():
        if isinstance(outcome, str):
            note(f"{job.peer} failed on {job.case.name}: {outcome}")
    for case, result in results.items():
        result.peers = {name: times[job] for name, job in jobs[case].items() if job in times}


def check_values(results: dict[Case, Result], matgpu: Matgpu, processes: int) -> None:
    by_workload: dict[str, list[Case]] = {}
    for case in results:
        if case.to != "info":
            by_workload.setdefault(case.workload, []).append(case)
    with ProcessPoolExecutor(processes) as pool:
        for faults in pool.map(matgpu.check, by_workload.values()):
            for case, fault in faults.items():
                results[case].values_checked = True
                results[case].errors += [fault] if fault else []


def time_matgpu(results: dict[Case, Result], matgpu: Matgpu, args: argparse.Namespace) -> None:
    """Prints and saves after every case, so that a run that is cut short still tells something."""
    setting = (
        f"{args.machine}. Arrays of {args.mib} MiB in the page cache; median of {args.repeat}."
    )
    if not args.no_peers:
        setting += (
            " Peers are in ms, with matgpu's speed-up. Python is SciPy or h5py, then PyTorch for"
            " the GPU; libmatio and matfile load to the host."
            " C API is matgpu itself, through libmatgpu."
            " Peers that take over a second are timed once,"
            f" and those on compressed files {args.jobs} at a time."
        )
    print(f"{setting}\n\n{report.HEADING}", flush=True)
    done: dict[str, Result] = {}
    for case, result in results.items():
        try:
            matgpu.time(case, result)
        except (Failure, ValueError, KeyError) as error:
            result.errors.append(f"load: {error!r}")
        done[case.name] = result
        print(report.row(result, args.cases[case], done), flush=True)
        saved = {"setting": setting, "results": [asdict(result) for result in done.values()]}
        args.json.write_text(json.dumps(saved, indent=1))
        for message in result.errors:
            note(f"{case.name}: {message}")


def main() -> int:
    args = parse_arguments()
    if args.list:
        for name, suite in suites.SUITES.items():
            print(f"{name}: {' '.join(suite)}")
        return 0
    gpu = report.gpu_name()
    results = {case: Result(case.name) for case in args.cases if gpu or case.to in ("host", "info")}
    if skipped := len(args.cases) - len(results):
        note(f"no GPU: skipping {skipped} cases")
    if not results:
        return 1
    store = workloads.open_store(args)
    args.machine, args.json = report.machine(gpu), args.json or store.folder / "results.json"
    matgpu = Matgpu(args.matgpu or programs.find("matgpu"), store, args.repeat, args.timeout)

    note(f"preparing the workloads in {store.folder}")
    store.prepare([*(case.workload for case in results), TINY])
    if not args.no_peers:
        note("timing the peers")
        time_peers(results, matgpu, args.jobs)
    if not args.no_check:
        note("checking the values")
        check_values(results, matgpu, args.jobs)
    note("timing matgpu")
    time_matgpu(results, matgpu, args)
    note(f"saved {args.json}")
    return 1 if any(result.errors for result in results.values()) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
