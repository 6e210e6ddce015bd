#!/usr/bin/env python3
"""Compile each NAME.cu of the library, the tests and the Rust examples to NAME.ptx beside it.

The library's also become NAME.fatbin, with machine code for the common GPUs, which spares each new
container a second of compiling. It needs NVIDIA's packages of .ci/requirements.txt, but no GPU,
toolkit or host compiler.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = "crates/matgpu-cuda/kernels"
FOLDERS = [LIBRARY, "tests/*", "examples/kernels"]
OPTIONS = ["-arch=compute_70", "-std=c++17"]
# Each serves the later minor versions too. sm_80 runs on 86 and 89.
ARCHITECTURES = ["75", "80", "90", "100", "120"]


class CompileError(Exception):
    """NVRTC refused a source file."""


def installed(package: str, file: str) -> str:
    """The path of a file of a package, which must have the version that CI uses."""
    pins = (ROOT / ".ci/requirements.txt").read_text().split()
    for found in metadata.distributions(name=package):
        if f"{package}=={found.version}" in pins:
            return str(found.locate_file(file))
    sys.exit(f"{package} is missing: pip install -r .ci/requirements.txt")


def assemble(ptx: bytes, architecture: str) -> bytes:
    ptxas = installed("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/bin/ptxas")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.ptx").write_bytes(ptx)
        command = [ptxas, "--warning-as-error", f"-arch=sm_{architecture}", "in.ptx", "-o", "out"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def make_fatbin(ptx: bytes) -> bytes:
    library = ctypes.CDLL(
        installed("nvidia-nvfatbin-cu12", "nvidia/nvfatbin/lib/libnvfatbin.so.12")
    )
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()

    def call(name: str, *arguments: object) -> None:
        if library[f"nvFatbin{name}"](*arguments):
            raise CompileError(f"nvFatbin{name} failed")

    # Drivers before 550 know only this way of compressing.
    options = (ctypes.c_char_p * 2)(b"-compress-all", b"-compress-mode=speed")
    call("Create", ctypes.byref(handle), options, ctypes.c_size_t(len(options)))
    for architecture in ARCHITECTURES:
        cubin = assemble(ptx, architecture)
        call("AddCubin", handle, cubin, ctypes.c_size_t(len(cubin)), architecture.encode(), b"")
    call("Size", handle, ctypes.byref(size))
    call("Get", handle, fatbin := ctypes.create_string_buffer(size.value))
    call("Destroy", ctypes.byref(handle))
    return fatbin.raw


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
    parser.add_argument("--check", action="store_true", help="write nothing; fail if stale")
    check = parser.parse_args().check
    nvrtc = ctypes.CDLL(installed("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"))
    made = files(".ptx") + files(".fatbin")
    faults = [f"{file.name} has no source" for file in made if not file.with_suffix(".cu").exists()]
    for source in files(".cu"):
        try:
            outputs = {".ptx": compile_ptx(nvrtc, source).encode()}
            if source.parent == ROOT / LIBRARY:
                outputs[".fatbin"] = make_fatbin(outputs[".ptx"])
        except CompileError as error:
            faults.append(str(error))
            continue
        for suffix, content in outputs.items():
            target = source.with_suffix(suffix)
            if target.exists() and target.read_bytes() == content:
                continue
            if check:
                faults.append(f"{target.name} is stale: run scripts/make_kernels.py")
            else:
                target.write_bytes(content)
                print(f"wrote {target.name}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
