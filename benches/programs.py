"""Find or build the programs to time, and run them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BENCHES = ROOT / "benches"
# A bundle for a host without compilers brings its programs here.
PREBUILT = ROOT / "bin"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BUILT = TARGET / "release"
C_PREFIX = BUILT / "c-prefix"

Command = Sequence[str | Path]
CARGO: Command = ["cargo", "build", "--release", "--locked", "--target-dir", TARGET]
BUILDS: dict[str, Command] = {
    "matgpu": [*CARGO, "--manifest-path", ROOT / "Cargo.toml", "--bin", "matgpu"],
    "matfile-peer": [*CARGO, "--manifest-path", BENCHES / "matfile-peer/Cargo.toml", "--examples"],
    # An RPATH, unlike a RUNPATH, also serves the libraries that a bundled libmatio needs.
    "matio-peer": [
        *("cc", "-O2", BENCHES / "matio-peer.c", "-o", BUILT / "matio-peer", "-lmatio"),
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib",
    ],
    "c-api": [
        *("cc", "-O2", BENCHES / "c-api.c", "-o", BUILT / "c-api", f"-I{C_PREFIX}/include"),
        *(f"-L{C_PREFIX}/lib", "-lmatgpu", "-Wl,-rpath,$ORIGIN/c-prefix/lib"),
    ],
}

# A child's peak memory starts from its parent's, so a small process starts and measures it.
LAUNCHER = """
import resource, signal, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
# Waiting with a timeout would poll, and round the time up by as much as 50 ms.
signal.signal(signal.SIGALRM, lambda *_: child.kill())
signal.setitimer(signal.ITIMER_REAL, float(sys.argv[1]))
status = child.wait()
seconds = time.perf_counter() - start
print(f"\\n{seconds} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
sys.exit(status and (f"killed by signal {-status}" if status < 0 else status))
"""


class Failure(Exception):
    """A program failed, or gave wrong values."""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mib: float


def run(command: Command, timeout: float) -> Finished:
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, str(timeout), *command]
    done = subprocess.run(launch, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise Failure(f"exit status {done.returncode}: {' '.join(done.stderr.split())[-300:]}")
    output, _, figures = done.stdout.rpartition("\n")
    seconds, peak_kib = map(float, figures.split())
    return Finished(output, seconds, peak_kib / 1024)


def find(name: str) -> Path:
    if (PREBUILT / name).exists():
        return PREBUILT / name
    tool = str(BUILDS[name][0])
    if PREBUILT.exists():
        raise Failure(f"the bundle has no {name}")
    if not shutil.which(tool):
        raise Failure(f"building {name} needs {tool}")
    BUILT.mkdir(parents=True, exist_ok=True)
    if name == "c-api":
        run([ROOT / "scripts/install-c", C_PREFIX, "--library-type", "cdylib"], timeout=3600)
    run(BUILDS[name], timeout=3600)
    return BUILT / "examples" / name if name == "matfile-peer" else BUILT / name


if __name__ == "__main__":
    print(find(sys.argv[1]))
