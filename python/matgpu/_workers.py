"""Shares an epoch among the workers of PyTorch's `DataLoader`."""

import mmap
import os
import sys
from typing import Any

import numpy as np

_MOST_WORKERS = 512


def current() -> Any:
    """What PyTorch says of this worker, if it is one of several that each run the same iterator."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return worker if data and worker and isinstance(worker.dataset, data.IterableDataset) else None


def count() -> int:
    """How many workers of any kind there are, if this is one, and else 1."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return int(worker.num_workers) if worker else 1


def pass_seed(worker: Any) -> int:
    """A number that the workers of one pass have in common. PyTorch draws a new one for each."""
    return int(worker.seed - worker.id) % 2**64


class EpochCounter:
    """Counts passes in memory that forked workers share, as their own copies end with them."""

    def __init__(self) -> None:
        self.process = os.getpid()
        # For each worker, 32 bits of its latest pass's seed, and the epoch after that pass.
        self._latest = np.frombuffer(mmap.mmap(-1, 8 * _MOST_WORKERS), np.uint64)
        self._next, self._is_told = 0, False

    def get(self) -> int:
        return max(self._next, int((self._latest & np.uint64(2**32 - 1)).max()))

    def set(self, epoch: int) -> None:
        # Every worker may be told the same, each at its own time.
        self._next, self._is_told = epoch, self.process != os.getpid()
        if not self._is_told:
            self._latest[:] = 0

    def start_pass(self, worker: Any) -> int:
        """The epoch of the pass that starts now."""
        if worker is None or self._is_told:
            epoch = self._next if self._is_told else self.get()
            self._next = epoch + 1
            return epoch
        seed = pass_seed(worker) % 2**32
        latest = [divmod(word, 2**32) for word in self._latest.tolist()]
        own = latest[worker.id % _MOST_WORKERS][1]
        begun = [after for other, after in latest if other == seed and after > own]
        after = min(begun) if begun else max(self._next, *(after for _, after in latest)) + 1
        self._latest[worker.id % _MOST_WORKERS] = seed << 32 | after
        return after - 1
