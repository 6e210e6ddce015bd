"""Batches for training."""

import operator
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import _native, _options, _workers
from ._file import MatFile
from ._options import Inflate, Names, Order
from ._sources import Source, is_path


class Batch(dict[str, Any]):
    """An array for each variable, with the samples along axis 0."""

    #: Which samples they are: positions in the list of files, or indices along the axis.
    indices: list[int]


class Schedule(NamedTuple):
    batch_size: int
    seed: int | None
    drop_last: bool
    rank: int
    world_size: int
    prefetch: int
    keep_in_memory: int


class Loader:
    """Batches from many files, or along an axis of one, read ahead on threads of their own.

    Each pass over it is an epoch of `Batch`es. A file that is bad or has another shape raises an
    error that names it.

    Args:
        paths: The files, one for each sample; or with `axis`, one file.
        variables: The names or paths of the numeric arrays that make a sample.
        batch_size: The samples in a batch, on each rank.
        shuffle: Whether each epoch has its own order, which depends only on `seed` and the epoch.
        seed: It must be the same on every rank.
        prefetch: The most batches that are being read or waiting.
        device: As for `matgpu.load`.
        rank: With `world_size`, the share of the samples to take. By default they come from
            `torch.distributed`, if that is running. All ranks get the same number of batches.
        drop_last: Whether to leave out the samples that do not fill a batch.
        axis: The axis along which the samples lie, or a dict of axes by name.
        keep_in_memory: With `axis`, the bytes of host memory for variables that are read only
            once. Others are read batch by batch, but a compressed v7 variable is always kept.
        order: That of each sample in memory. "C" makes a batch contiguous for PyTorch.
        dtype: As for `matgpu.load`, and so are `threads` and `inflate`.
    """

    def __init__(
        self,
        paths: Iterable[Any] | Source | MatFile,
        variables: Names,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        prefetch: int = 4,
        device: Any = "cuda",
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        axis: int | Mapping[str, int] | None = None,
        keep_in_memory: int = 1 << 30,
        order: Order = "C",
        dtype: Any = None,
        threads: int | None = None,
        inflate: Inflate = "auto",
    ) -> None:
        names = _options.names(variables)
        schedule = Schedule(
            *(batch_size, operator.index(seed) % 2**64 if shuffle else None, bool(drop_last)),
            *(*_shard(rank, world_size), prefetch, keep_in_memory),
        )
        for argument, value in schedule._asdict().items():
            if value is not None and value < 0:
                raise ValueError(f"{argument} cannot be {value}")
        self._loader = _native.Loader(
            _files(paths) if axis is None else _slices(paths, names, axis),
            _options.with_casts(names, dtype),
            _options.options(device, "linear", order, threads, inflate, True),
            schedule,
        )
        self._epochs = _workers.EpochCounter()
        self._is_epoch_set, self._shuffles = False, bool(shuffle)
        # A worker that names its own share has split the work already.
        self._is_shared_by_workers = rank is None or _workers.current() is None

    @property
    def epoch(self) -> int:
        """The number of the next epoch."""
        return self._epochs.get()

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    @property
    def sample_count(self) -> int:
        """The number of samples, over all ranks."""
        return self._loader.sample_count

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch, as when resuming. Passes count up from it."""
        if epoch < 0:
            raise ValueError(f"the epoch cannot be {epoch}")
        self._epochs.set(epoch)
        self._is_epoch_set = True

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        worker = _workers.current() if self._is_shared_by_workers else None
        share = (0, 1, None) if worker is None else self._share_of(worker)
        return map(_batch, self._loader.epoch(self._epochs.start_pass(worker), share))

    def _share_of(self, worker: Any) -> tuple[int, int, int | None]:
        # A loader that was made in the worker cannot know how many passes came before it.
        counts_passes = self._is_epoch_set or self._epochs.process != os.getpid()
        if counts_passes or not self._shuffles:
            return worker.id, worker.num_workers, None
        return worker.id, worker.num_workers, _workers.pass_seed(worker)

    def __repr__(self) -> str:
        return f"<matgpu.Loader of {self.sample_count} samples in {len(self)} batches>"


def _batch(loaded: tuple[list[int], dict[str, Any]]) -> Batch:
    batch = Batch(loaded[1])
    batch.indices = loaded[0]
    return batch


def _shard(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        if rank is None:
            rank = 0 if world_size == 1 else distributed.get_rank()
        return rank, distributed.get_world_size() if world_size is None else world_size
    if rank is None and world_size not in (None, 1):
        raise ValueError("world_size needs a rank, as torch.distributed is not running")
    return rank or 0, 1 if world_size is None else world_size


def _files(paths: Any) -> list[Path]:
    if is_path(paths) or isinstance(paths, (bytes, MatFile)):
        raise ValueError("give a list of files, or one file and the axis along which to batch it")
    if isinstance(paths, (set, frozenset)):
        paths = sorted(paths)  # Each rank's process would have its own order.
    here = Path.cwd()
    return [here / path for path in paths]


def _slices(source: Any, names: list[str], axis: Any) -> tuple[_native.File, list[int]]:
    if isinstance(source, (list, tuple)):
        if len(source) != 1:
            raise ValueError(f"batches along an axis come from one file, not {len(source)}")
        (source,) = source
    file = source if isinstance(source, MatFile) else MatFile(source)
    axes = []
    for name, own in zip(names, _options.for_each(names, axis, "axis"), strict=True):
        if own is None:
            raise KeyError(f"axis has no entry for {name!r}")
        if own < 0 and -own > (ndim := file[name].ndim):
            raise ValueError(f"{name!r} has no axis {own}")
        axes.append(own + ndim if own < 0 else own)
    return file._file, axes
