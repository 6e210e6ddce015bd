"""One thing to time, and its result."""

from dataclasses import dataclass, field
from statistics import median

from workloads import WORKLOADS

DESTINATIONS = ("gpu", "pinned", "host", "info")


@dataclass(frozen=True)
class Case:
    """Named `WORKLOAD/DESTINATION[/OPTION[=VALUE]...]`, as in `v7_noise/gpu/inflate=cpu`.

    The options are those of `matgpu load`, and `frame=N` for the slice `A(:,:,N)`.
    The destination `info` lists the file instead of loading it.
    """

    name: str

    def __post_init__(self) -> None:
        if "/" not in self.name or self.workload not in WORKLOADS or self.to not in DESTINATIONS:
            raise ValueError(f"{self.name} is no suite, workload or case; see --list")

    @property
    def workload(self) -> str:
        return self.name.split("/")[0]

    @property
    def to(self) -> str:
        return self.name.split("/")[1]

    @property
    def options(self) -> dict[str, str]:
        parts = (option.partition("=") for option in self.name.split("/")[2:])
        return {key: value for key, _, value in parts}

    @property
    def conversions(self) -> dict[str, str]:
        """The options that change the array itself, which a peer has to imitate."""
        return {key: v for key, v in self.options.items() if key in ("frame", "order", "dtype")}

    def arguments(self) -> list[str]:
        options = self.options
        if frame := options.pop("frame", None):
            options["var"] = f"A(:,:,{frame})"
        if "dtype" in options:
            options.setdefault("var", "A")
        pairs = {"to": self.to, **options}.items()
        return [word for key, value in pairs for word in (f"--{key}", value) if word]


@dataclass
class Result:
    case: str
    seconds: list[float] = field(default_factory=list)
    startup_seconds: float | None = None
    bytes: int | None = None
    #: Peak resident memory, less that of loading a tiny file to the same destination.
    added_mib: float | None = None
    inflate: list[str] = field(default_factory=list)
    #: The median seconds of each peer, or why it failed.
    peers: dict[str, float | str] = field(default_factory=dict)
    values_checked: bool = False
    errors: list[str] = field(default_factory=list)

    @property
    def median(self) -> float | None:
        return median(self.seconds) if self.seconds else None

    @property
    def gb_per_second(self) -> float | None:
        return self.bytes / self.median / 1e9 if self.bytes and self.median else None
