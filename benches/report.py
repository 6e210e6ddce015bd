"""Describe the machine, and lay results out as a Markdown table."""

import ctypes
import os
import platform
from pathlib import Path

from cases import Result
from suites import Results, Target

PEERS = ("Python", "libmatio", "matfile", "C API")
COLUMNS = ("Case", "Inflate", "ms", "GB/s", *PEERS, "Values", "Targets")
HEADING = f"| {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * (2 + len(PEERS))}---|---|"


def gpu_name() -> str | None:
    """Asks the driver itself, so that a matgpu that cannot find the GPU fails its cases."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    name = ctypes.create_string_buffer(256)
    failed = driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0)
    return None if failed else name.value.decode()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def machine(gpu: str | None) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{gpu or 'No GPU'}, {cores()} cores of {next(models, platform.machine())}"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 99.95 else f"{value:.3g}"


def peer_cell(seconds: float | str | None, own: float | None) -> str:
    if not isinstance(seconds, float):
        return "failed" if seconds else ""
    return number(seconds * 1e3) + (f" ({number(seconds / own)}x)" if own else "")


def verdict(target: Target, result: Result, results: Results) -> str:
    bound = f"{'at least' if target.at_least else 'at most'} {target.limit:g}"
    figure = target.figure(result, results)
    if figure is None:
        return f"not measured ({bound}{target.unit})"
    met = figure >= target.limit if target.at_least else figure <= target.limit
    return f"{'met' if met else '**missed**'}: {number(figure)}{target.unit} ({bound})"


def row(result: Result, targets: list[Target], results: Results) -> str:
    cells = (
        f"`{result.case}`",
        "+".join(result.inflate),
        number(result.median and result.median * 1e3),
        number(result.gb_per_second),
        *(peer_cell(result.peers.get(peer), result.median) for peer in PEERS),
        "**FAILED**" if result.errors else "right" if result.values_checked else "unchecked",
        "; ".join(verdict(target, result, results) for target in targets),
    )
    return f"| {' | '.join(cells)} |"
