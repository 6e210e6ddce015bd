#!/usr/bin/env python3
"""Train a small PyTorch classifier from MAT-files, on the GPU if there is one.

Each file holds an image `x`, as height x width x channels, and a `label` from 1 to 4. Without a
folder of such files it writes some, with SciPy: noisy stripes at four angles.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

import matgpu

CLASSES = 4


def write_samples(folder: Path) -> None:
    import scipy.io

    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[:32, :32]
    for number in range(512):
        angle = np.pi * (number % CLASSES) / CLASSES
        stripes = np.sin(rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(0, 7))
        x = stripes[..., None] + rng.standard_normal((32, 32, 3))
        variables = {"x": x, "label": number % CLASSES + 1.0}
        scipy.io.savemat(folder / f"{number:03}.mat", variables, do_compression=True)


def train(folder: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = matgpu.Loader(
        sorted(folder.glob("*.mat")),
        ["x", "label"],
        batch_size=32,
        shuffle=True,
        dtype={"x": torch.float32, "label": torch.int64},
        device=device,
    )
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.LazyConv2d(16, 5),
        torch.nn.ReLU(),
        torch.nn.AdaptiveAvgPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, CLASSES),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for epoch in range(1, 6):
        right = torch.zeros((), device=device)
        for batch in loader:
            images = torch.from_dlpack(batch["x"]).permute(0, 3, 1, 2)
            labels = torch.from_dlpack(batch["label"]).flatten() - 1
            scores = model(images)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()
            right += (scores.argmax(1) == labels).sum()
        print(f"epoch {epoch}: {right.item() / loader.sample_count:.0%} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            write_samples(folder := Path(scratch))
        train(folder)


if __name__ == "__main__":
    main()
