#!/usr/bin/env python3
"""Train a small MRI reconstruction network on a folder of subjects, on one rank or several.

    python examples/mri.py [FOLDER]
    torchrun --standalone --nproc-per-node 2 examples/mri.py [FOLDER]

Each file holds `kspace`, complex and rows x columns x coils x slices; `mask`, the columns that a
quick scan samples; and `subject`, a name. Subjects differ in their slices and coils. Without a
folder it writes some, with SciPy.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed

import matgpu

SIZE = 48


def write_subjects(folder: Path) -> None:
    import scipy.io

    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]

    def disc() -> Any:
        row, column, radius = rng.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.5])
        return (np.hypot(rows - row, columns - column) < radius) * rng.uniform(0.2, 0.5)

    for number, slices in enumerate([24, 17, 1, 30, 22, 19, 26, 21]):
        images = np.stack([disc() + disc() + disc() for _ in range(slices)], axis=-1)
        angles = np.linspace(0, 2 * np.pi, 4 + number % 3, endpoint=False)
        coils = np.exp(
            1j * (rows[..., None] * np.cos(angles) + columns[..., None] * np.sin(angles))
        )
        signals = images[:, :, None] * coils[..., None] / np.sqrt(len(angles))
        kspace = np.fft.fft2(signals, axes=(0, 1), norm="ortho").astype("c8")
        variables = {
            # MATLAB drops the last axis of a subject with one slice.
            "kspace": kspace[..., 0] if slices == 1 else kspace,
            "mask": (np.arange(SIZE) % 4 == number % 4) | (abs(np.fft.fftfreq(SIZE)) < 0.05),
            "subject": f"subject {number}",
        }
        scipy.io.savemat(folder / f"{number}.mat", variables, do_compression=True)


def images(batch: matgpu.Batch) -> tuple[Any, Any]:
    """The quick scan's image and the full one's. Coils that are padding add nothing to either."""
    kspace, mask = torch.from_dlpack(batch["kspace"]), torch.from_dlpack(batch["mask"])

    def combined(samples: Any) -> Any:
        coils = torch.fft.ifft2(samples, dim=(1, 2), norm="ortho")
        return torch.linalg.vector_norm(coils, dim=3)[:, None]

    return combined(kspace * mask[..., None]), combined(kspace)


def train(folder: Path, device: str) -> None:
    dataset = matgpu.Dataset(
        sorted(folder.glob("*.mat")),
        ["kspace", "mask", "subject"],
        axis={"kspace": 3, "mask": None, "subject": None},
        dtype={"kspace": "float32"},
    )
    # Slices of one subject are alike, so the last subject is held out whole.
    held_out = dataset.locate(-1)[0]
    is_held_out = np.array([dataset.locate(n)[0] == held_out for n in range(len(dataset))])
    options: dict[str, Any] = {"batch_size": 4, "pad": 0, "transform": images, "device": device}
    training = matgpu.Loader(dataset, indices=np.flatnonzero(~is_held_out), shuffle=True, **options)
    validation = matgpu.Loader(
        dataset, indices=np.flatnonzero(is_held_out), world_size=1, **options
    )

    torch.manual_seed(0)
    network = torch.nn.Sequential(
        *(torch.nn.Conv2d(1, 16, 5, padding=2), torch.nn.ReLU()),
        *(torch.nn.Conv2d(16, 16, 5, padding=2), torch.nn.ReLU()),
        torch.nn.Conv2d(16, 1, 5, padding=2),
    ).to(device)
    is_distributed = distributed.is_initialized()
    model = torch.nn.parallel.DistributedDataParallel(network) if is_distributed else network
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)

    for epoch in range(1, 11):
        for quick, full in training:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(quick + model(quick), full).backward()
            optimizer.step()
        if not is_distributed or distributed.get_rank() == 0:
            with torch.no_grad():
                quick, full = map(torch.cat, zip(*validation, strict=True))
                share = (quick + network(quick) - full).norm() / (quick - full).norm()
            name = dataset[-1]["subject"]
            print(f"epoch {epoch}: {share:.0%} of the quick scan's error is left in {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on a folder of MRI subjects.")
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    cards = torch.cuda.device_count()
    if cards:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % cards)
    if "RANK" in os.environ:
        # NCCL needs a card for each rank.
        has_cards = cards >= int(os.environ["LOCAL_WORLD_SIZE"])
        distributed.init_process_group("nccl" if has_cards else "gloo")
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            write_subjects(folder := Path(scratch))
        train(folder, "cuda" if cards else "cpu")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
