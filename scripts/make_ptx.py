#!/usr/bin/env python3
"""Compile each NAME.cu of the library, the tests and the Rust examples to NAME.ptx beside it.

Needs `pip install nvidia-cuda-nvrtc-cu12==12.0.76`, but no GPU, toolkit or host compiler.
"""

import argparse
import ctypes
import sys
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ["crates/matgpu-cuda/kernels", "tests/*", "examples/kernels"]
# Later releases write a PTX version that driver 525, the oldest we support, refuses.
PACKAGE, VERSION = "nvidia-cuda-nvrtc-cu12", "12.0.76"
OPTIONS = ["-arch=compute_70", "-std=c++17"]


class CompileError(Exception):
    """NVRTC refused a source file."""


def load_nvrtc() -> ctypes.CDLL:
    for package in metadata.distributions(name=PACKAGE):
        if package.version == VERSION:
            return ctypes.CDLL(str(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")))
    sys.exit(f"NVRTC is missing: pip install {PACKAGE}=={VERSION}")


def read_output(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def compile_ptx(nvrtc: ctypes.CDLL, source: Path) -> str:
    folders = [source.parent, *sorted(path for path in source.parent.rglob("*") if path.is_dir())]
    options = [option.encode() for option in OPTIONS + [f"-I{folder}" for folder in folders]]
    program = ctypes.c_void_p()
    name = source.name.encode()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), name, 0, None, None):
        raise CompileError(f"NVRTC cannot start on {source.name}")
    try:
        array = (ctypes.c_char_p * len(options))(*options)
        failed = nvrtc.nvrtcCompileProgram(program, len(options), array)
        print(read_output(nvrtc, program, "ProgramLog"), end="", file=sys.stderr)
        if failed:
            raise CompileError(f"{source.name} does not compile")
        return read_output(nvrtc, program, "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def files(suffix: str) -> list[Path]:
    return sorted(path for folder in FOLDERS for path in ROOT.glob(f"{folder}/*{suffix}"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail on stale PTX")
    check = parser.parse_args().check
    nvrtc = load_nvrtc()
    orphans = (ptx for ptx in files(".ptx") if not ptx.with_suffix(".cu").exists())
    faults = [f"{ptx.name} has no source" for ptx in orphans]
    for source in files(".cu"):
        target = source.with_suffix(".ptx")
        try:
            ptx = compile_ptx(nvrtc, source).encode()
        except CompileError as error:
            faults.append(str(error))
            continue
        if target.exists() and target.read_bytes() == ptx:
            continue
        if check:
            faults.append(f"{target.name} does not match its source: run scripts/make_ptx.py")
        else:
            target.write_bytes(ptx)
            print(f"wrote {target.name}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
