"""The named sets of cases, and their targets for 512 MiB arrays on an H100 host with 16 cores."""

import fnmatch
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from cases import Case, Result

Results = Mapping[str, Result]


@dataclass(frozen=True)
class Target:
    """A bound on a figure, which is None when something that it needs was not timed."""

    unit: str
    limit: float
    at_least: bool
    figure: Callable[[Result, Results], float | None]
    baselines: tuple[str, ...] = ()


def rate(limit: float) -> Target:
    return Target(" GB/s", limit, True, lambda result, _: result.gb_per_second)


def memory(limit: float) -> Target:
    return Target(" MiB added", limit, False, lambda result, _: result.added_mib)


def faster(limit: float, peer: str = "Python") -> Target:
    def figure(result: Result, _: Results) -> float | None:
        seconds = result.peers.get(peer)
        return seconds / result.median if isinstance(seconds, float) and result.median else None

    return Target(f"x as fast as {peer}", limit, True, figure)


def within(limit: float, *baselines: str) -> Target:
    def figure(result: Result, results: Results) -> float | None:
        times = [time for name in baselines if name in results and (time := results[name].median)]
        return (
            result.median / min(times) if result.median and len(times) == len(baselines) else None
        )

    other = f"`{baselines[0]}`" if len(baselines) == 1 else "the better inflater"
    return Target(f"x the time of {other}", limit, False, figure, baselines)


def through_c(limit: float, peer: str | None = None) -> Target:
    def figure(result: Result, _: Results) -> float | None:
        other, own = result.peers.get(peer) if peer else result.median, result.peers.get("C API")
        return other / own if isinstance(other, float) and isinstance(own, float) else None

    return Target(f"x as fast through C as {peer or 'the CLI'}", limit, True, figure)


Suite = dict[str, list[Target]]


def each(pattern: str, names: str, *targets: Target) -> Suite:
    return {pattern.format(name): list(targets) for name in names.split()}


def against_inflaters(names: str, *inflaters: str) -> Suite:
    suite: Suite = {}
    for name in names.split():
        forced = [f"{name}/gpu/inflate={inflater}" for inflater in inflaters]
        suite |= {case: [] for case in forced} | {f"{name}/gpu": [within(1.1, *forced)]}
    return suite


def layouts(name: str, more: str) -> Suite:
    options = f"layout=linear layout=padded:128 order=row dtype=float16 dtype=int16 {more}"
    return {f"{name}/gpu": []} | each(f"{name}/gpu/{{}}", options, within(1.15, f"{name}/gpu"))


LARGE = "v7_noise v7_field v7_image v7_kspace v7_struct v7_mask v73_noise v73_image v73_across"
PUBLIC = "v7_photos v73_photos v73_cine v7_recording v7_ragged v73_ragged"
UNTUNED = "v7_level1 v7_level9 v7_sensor v7_random v7_text v7_fixed"

SUITES: dict[str, Suite] = {
    "uncompressed": {
        "v6_noise/gpu": [rate(25), memory(128)],
        "v6_kspace/gpu": [rate(20), memory(128)],
        **each("{}/gpu", "v4_noise v73_plain", rate(25), memory(128)),
    },
    "compressed": {
        **each("{}/gpu", "v7_noise v7_field v7_kspace v7_struct", rate(40)),
        **each("{}/gpu", "v7_image v7_mask", rate(50)),
        **each("{}/gpu", "v73_noise v73_image v73_across", rate(35)),
        "v7_medium/gpu": [rate(4)],
        **each("{}/gpu", "v7_cells v7_sparse", faster(20)),
        "v7_samples/gpu": [],
    },
    "public": each("{}/gpu", PUBLIC, rate(25)),
    "pinned": {"v6_noise/pinned": [rate(9)], "v7_noise/pinned": [rate(6)]},
    "host": {
        **each("{}/host", "v6_noise v73_noise"),
        "v7_noise/host": [faster(2), rate(5.2)],
        "v7_two_values/host": [rate(5.2)],
        **each("{}/host", "v7_field v7_image", faster(2)),
        "v7_cells/host": [faster(3)],
    },
    "cores": {
        "v7_many/host/threads=1": [],
        "v7_many/host": [within(0.6, "v7_many/host/threads=1")],
        **each("{}/gpu/inflate=cpu", "v7_noise v7_field v7_image", faster(2)),
        "v7_cells/gpu/inflate=cpu": [faster(3)],
        **each("{}/gpu/inflate=cpu", "v73_noise v73_image", rate(3.5)),
        "v73_across/gpu/inflate=cpu": [rate(2.5)],
    },
    "slices": {
        "v6_image/host/frame=5": [faster(50, "Python, whole")],
        "v73_image/host/frame=5": [faster(50, "Python, whole"), faster(1)],
    },
    "layouts": layouts("v6_noise", "dtype=float32 layout=padded:128/order=row")
    | layouts("v7_field", "dtype=float64 layout=texture"),
    "host-layouts": each(
        "v6_noise/host/{}", "order=row dtype=float32 dtype=float16", faster(2, "NumPy alone")
    ),
    "auto": against_inflaters(f"{LARGE} v7_medium v7_cells v7_sparse v7_samples", "cpu", "gpu"),
    "untuned": against_inflaters(UNTUNED, "cpu"),
    "c": each("{}/gpu", "v6_noise v7_noise v73_noise", through_c(0.95), through_c(2, "libmatio")),
    "references": {"v73_references/info": [faster(2)]},
    "huge": {**each("{}/gpu", "v4_huge v6_huge", memory(128)), "v73_huge/gpu": []},
}
DEFAULT = ["uncompressed", "compressed", "pinned", "host"]


def select(names: Iterable[str]) -> dict[Case, list[Target]]:
    """The cases that `names` stand for, each after those that it is compared with."""
    known = [entry for suite in SUITES.values() for entry in suite.items()]
    chosen: Suite = {}
    for name in names:
        pattern = "*" if name == "all" else name if "/" in name else f"{name}/*"
        matches = [entry for entry in known if fnmatch.fnmatchcase(entry[0], pattern)]
        for case, targets in SUITES[name].items() if name in SUITES else matches or [(name, [])]:
            chosen[case] = list(dict.fromkeys(chosen.get(case, []) + targets))

    ordered: Suite = {}

    def add(case: str) -> None:
        for baseline in (name for target in chosen[case] for name in target.baselines):
            if baseline in chosen:
                add(baseline)
        ordered[case] = chosen[case]

    for case in chosen:
        add(case)
    return {Case(case): targets for case, targets in ordered.items()}
