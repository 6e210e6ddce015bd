"""Batches for training."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native, _options, _workers
from ._dataset import Axis, Dataset, Sources
from ._options import Framework, Inflate, Names, Order

Pad: TypeAlias = float | Literal["none"] | None
#: A worker's number, how many there are, and the seed by which they shuffle their share again.
Share: TypeAlias = tuple[int, int, int | None]
_ALONE: Share = (0, 1, None)


class Batch(dict[str, Any]):
    """For each variable, an array with the samples along axis 0, or else a list of them."""

    #: The samples' numbers in the data set.
    indices: list[int]
    #: Each sample's own shape, for the numeric variables that have a `pad`.
    shapes: dict[str, list[tuple[int, ...]]]


class Schedule(NamedTuple):
    batch_size: int
    seed: int | None
    drop_last: bool
    rank: int
    world_size: int
    prefetch: int
    keep_in_memory: int | None
    shuffle_buffer: int
    workers: int


@dataclass
class _Position:
    """How far a pass has come."""

    epoch: int
    share: Share
    taken: int = 0
    is_finished: bool = False


class Loader:
    """Batches of samples from any number of files, read ahead on threads of their own.

    Each pass over it is an epoch of `Batch`es. A bad file raises an error that names it, and the
    iterator can go on to the next batch.

    Args:
        paths: A `Dataset` or a PyTorch `Subset` of one. Or what `Dataset` takes, and then so are
            `variables`, `axis` and `skip_bad_files`.
        batch_size: The samples in a batch, on each rank.
        shuffle: Whether each epoch has its own order, which depends only on `seed`, the epoch, the
            files and these options.
        seed: It must be the same on every rank.
        prefetch: The most batches that are being read or waiting.
        device: As for `matgpu.load`.
        rank: With `world_size`, the share of the samples to take. By default they come from
            `torch.distributed`, if that is running. All ranks get the same number of batches.
        drop_last: Whether to leave out the samples that do not fill a batch.
        indices: The numbers of the samples to take, instead of all.
        pad: For samples of different shapes, the number that fills them up to the batch's largest,
            or "none" for a list; or a dict of these by name.
        transform: Called with each batch, in the thread that takes it. Its result is handed out.
        keep_in_memory: The bytes of host memory for variables that are read only once, now. By
            default, this process's share of half of what is available, and at least 1 GiB.
        shuffle_buffer: The bytes of host memory through which samples go that share chunks or
            spans and are not kept.
        order: That of each sample in memory. The default, "C", makes a batch contiguous for
            PyTorch.
        dtype: As for `matgpu.load`, and so are `framework`, `simplify`, `threads` and `inflate`.
            They and `order` default to the `Dataset`'s. `simplify` applies within each sample.
    """

    def __init__(
        self,
        paths: Dataset | Sources,
        variables: Names | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        prefetch: int = 4,
        device: Any = None,
        framework: Framework | None = None,
        simplify: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        axis: Axis = None,
        skip_bad_files: bool = False,
        indices: Iterable[int] | None = None,
        pad: Pad | Mapping[str, Pad] = None,
        transform: Callable[[Batch], Any] | None = None,
        keep_in_memory: int | None = None,
        shuffle_buffer: int = 512 << 20,
        order: Order | None = None,
        dtype: Any = None,
        threads: int | None = None,
        inflate: Inflate | None = None,
    ) -> None:
        share = _shard(rank, world_size)
        schedule = Schedule(
            batch_size=batch_size,
            seed=operator.index(seed) % 2**64 if shuffle else None,
            drop_last=bool(drop_last),
            rank=share[0],
            world_size=share[1],
            prefetch=prefetch,
            keep_in_memory=keep_in_memory,
            shuffle_buffer=shuffle_buffer,
            workers=_workers.count(),
        )
        for argument, value in schedule._asdict().items():
            if value is not None and value < 0:
                raise ValueError(f"{argument} cannot be {value}")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function, not {transform!r}")
        dataset, subset = _unwrapped(paths, indices)
        if not isinstance(dataset, Dataset):
            if variables is None:
                raise TypeError("name the variables that make a sample, or give a Dataset")
            listing: dict[str, Any] = {"axis": axis, "skip_bad_files": skip_bad_files}
            dataset = Dataset(dataset, variables, dtype=dtype, threads=threads, **listing)
            dtype = None
        elif variables is not None or axis is not None or skip_bad_files:
            raise ValueError("variables, axis and skip_bad_files belong to the Dataset")
        #: The samples that it takes from.
        self.dataset: Dataset = dataset
        own, library = dataset._options, framework or dataset._framework
        device = _options.default_device(library, "cuda") if device is None else device
        options = _options.options(
            *(device, "linear", order or ("C" if own.is_row_major else "F")),
            *(own.threads if threads is None else threads, inflate or own.inflate, True),
            *(library, own.simplify if simplify is None else simplify),
        )
        numbers = None if subset is None else _numbers(subset, len(dataset))
        pads = _pads(dataset._names, pad)
        self._loader = _native.Loader(dataset._cast(dtype), numbers, pads, options, schedule)
        self._transform = transform
        self._epochs = _workers.EpochCounter()
        self._is_epoch_set, self._shuffles = False, bool(shuffle)
        # A worker that names its own share has split the work already.
        self._is_shared_by_workers = rank is None or _workers.current() is None
        # That of the latest pass, or the one that `load_state_dict` gave to the next.
        self._position: _Position | None = None
        self._resumes = False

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
        """Make the next pass that epoch. Passes count up from it."""
        if epoch < 0:
            raise ValueError(f"the epoch cannot be {epoch}")
        self._epochs.set(epoch)
        self._is_epoch_set = True
        if not self._resumes_at(epoch):
            self._position, self._resumes = None, False

    def state_dict(self) -> dict[str, Any]:
        """Where it is, after the last batch that it handed out. It is the same on every rank."""
        at = self._position
        if at is None or at.is_finished or (self._resumes and at.epoch != self.epoch):
            at = _Position(self.epoch, _ALONE)
        order = f"{self._loader.fingerprint:016x}"
        return {"epoch": at.epoch, "batches": at.taken, "worker": [*at.share], "order": order}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass give exactly the batches that were left at `state_dict`."""
        if state["order"] != f"{self._loader.fingerprint:016x}":
            raise ValueError(
                "the state is from a loader with other batches: its files, indices, seed, "
                "batch_size, drop_last, world_size, keep_in_memory or shuffle_buffer differ. "
                "set_epoch starts an epoch from its beginning"
            )
        if not 0 <= state["batches"] <= len(self):
            raise ValueError(f"an epoch has {len(self)} batches, not {state['batches']}")
        self.set_epoch(state["epoch"])
        self._resumes = state["batches"] > 0
        position = _Position(state["epoch"], tuple(state["worker"]), state["batches"])
        self._position = position if self._resumes else None

    def _resumes_at(self, epoch: int) -> _Position | None:
        at = self._position
        return at if self._resumes and at and at.epoch == epoch else None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        worker = _workers.current() if self._is_shared_by_workers else None
        share = _ALONE if worker is None else self._share_of(worker)
        epoch = self._epochs.start_pass(worker)
        at = self._resumes_at(epoch) or _Position(epoch, share)
        if at.share[:2] != share[:2]:
            raise ValueError(
                f"the state is that of worker {at.share[0]} of {at.share[1]}, and this is worker "
                f"{share[0]} of {share[1]}; each must save and load its own"
            )
        batches = self._loader.epoch(epoch, at.taken, at.share)
        self._position, self._resumes = at, False
        return _Pass(batches, at, self._transform)

    def _share_of(self, worker: Any) -> Share:
        # A loader that was made in the worker cannot know how many passes came before it.
        counts_passes = self._is_epoch_set or self._epochs.process != os.getpid()
        if counts_passes or not self._shuffles:
            return worker.id, worker.num_workers, None
        return worker.id, worker.num_workers, _workers.pass_seed(worker)

    def __repr__(self) -> str:
        return f"<matgpu.Loader of {self.sample_count} samples in {len(self)} batches>"


class _Pass:
    """One epoch. Unlike a generator it goes on after an error."""

    def __init__(
        self,
        batches: _native.Epoch,
        position: _Position,
        transform: Callable[[Batch], Any] | None,
    ) -> None:
        self._batches, self._position = batches, position
        self._count = position.taken + len(batches)
        self._transform = transform

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        try:
            loaded = next(self._batches)
        finally:
            left = len(self._batches)
            self._position.taken, self._position.is_finished = self._count - left, left == 0
        batch = Batch(loaded[1])
        batch.indices, _, shapes = loaded
        batch.shapes = {name: [*map(tuple, own)] for name, own in shapes.items()}
        return batch if self._transform is None else self._transform(batch)


def _shard(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        if rank is None:
            rank = 0 if world_size == 1 else distributed.get_rank()
        return rank, distributed.get_world_size() if world_size is None else world_size
    if rank is None and world_size not in (None, 1):
        raise ValueError("world_size needs a rank, as torch.distributed is not running")
    return rank or 0, 1 if world_size is None else world_size


def _unwrapped(paths: Any, indices: Any) -> tuple[Any, Any]:
    """What is inside the `Subset`s that `random_split` makes, and the indices into that."""
    data = sys.modules.get("torch.utils.data")
    while data and isinstance(paths, data.Subset):
        own = _numbers(paths.indices, len(paths.dataset))
        paths, indices = paths.dataset, own if indices is None else own[_numbers(indices, len(own))]
    return paths, indices


def _numbers(indices: Any, count: int) -> NDArray[np.uintp]:
    if isinstance(indices, (set, frozenset)):
        indices = sorted(indices)
    numbers = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(f"indices are a list of integers, not {numbers.shape} {numbers.dtype}")
    for index in (int(numbers.min()), int(numbers.max())) if numbers.size else ():
        if not -count <= index < count:
            raise IndexError(f"there is no sample {index} among {count}")
    return (numbers.astype(np.intp) % max(count, 1)).view(np.uintp)


def _pads(names: list[str], pad: Any) -> list[tuple[str, float | None]]:
    pads: list[tuple[str, float | None]] = []
    for name, own in zip(names, _options.for_each(names, pad, "pad"), strict=True):
        if isinstance(own, (str, bool)) and own != "none":
            raise ValueError(f'pad is the number to fill with, or "none" for lists, not {own!r}')
        if own is not None:
            pads.append((name, None if own == "none" else float(own)))
    return pads
