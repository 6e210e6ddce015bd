"""Samples from many files, any of which can be read at any time."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from . import _native, _options, _workers
from ._errors import MatError, MatWarning
from ._file import MatFile
from ._options import Framework, Inflate, Names, Order
from ._remote import CONCURRENCY, Url, is_url
from ._sources import Source, is_path, located

Sources: TypeAlias = Iterable[Source | MatFile] | Source | MatFile
Axis: TypeAlias = int | Mapping[str, int | None] | None
#: The samples' numbers, the variables, and the own shapes of samples that are padded or listed.
Loaded: TypeAlias = tuple[list[int], dict[str, Any], dict[str, list[list[int]]]]


class Dataset:
    """The samples of many files, numbered through the files in order.

    Making one reads only headers. `dataset[i]` reads one sample, as a dict. Threads and forked
    processes can share it, it can be pickled, and PyTorch's `DataLoader` and `random_split` take
    it. `matgpu.Loader` is the quicker way to go through it.

    Args:
        paths: The files, each as anything that `matgpu.load` takes; or with `axis`, one file.
        variables: The names or paths of the variables that make a sample.
        axis: The axis along which the samples lie, or a dict of axes by name. None stands for the
            file's whole variable, so without any axis each file is one sample. A file that lacks
            a trailing axis has one sample, and a negative axis counts back from the highest rank
            among the files. Along an axis of a cell array, a sample is a cell's content.
        skip_bad_files: Whether a file that cannot be listed gives a warning and no samples,
            instead of an error. `skipped` has the errors.
        device: Where `dataset[i]` puts its arrays. By default that is "cpu".
        order: That of each sample in memory.
        dtype: As for `matgpu.load`, and so are `framework`, `simplify`, `threads` and `inflate`.
    """

    def __init__(
        self,
        paths: Sources,
        variables: Names,
        *,
        axis: Axis = None,
        skip_bad_files: bool = False,
        device: Any = None,
        framework: Framework | None = None,
        simplify: bool = False,
        order: Order = "C",
        dtype: Any = None,
        threads: int | None = None,
        inflate: Inflate = "auto",
    ) -> None:
        self._names = _options.names(variables)
        self._axes = _axes(self._names, axis)
        self._sources = _sources(paths, has_axis=any(own is not None for own in self._axes))
        self._wanted = _options.with_casts(self._names, dtype)
        self._skips_bad_files = bool(skip_bad_files)
        self._framework = framework
        device = _options.default_device(framework, "cpu") if device is None else device
        self._options = _options.options(
            device, "linear", order, threads, inflate, True, framework, simplify
        )
        self._dataset = self._open(self._wanted)
        for _, error in self.skipped:
            warnings.warn(f"skipped {error.args[-1]}", MatWarning, stacklevel=2)

    def _open(self, wanted: list[_options.Wanted]) -> _native.Dataset:
        sources = _opened(self._sources)
        threads = self._options.threads
        return _native.Dataset(sources, wanted, self._axes, self._skips_bad_files, threads)

    def _reopened(self, wanted: list[_options.Wanted], fingerprint: int) -> _native.Dataset:
        dataset = self._open(wanted)
        if dataset.fingerprint != fingerprint:
            raise MatError("the files no longer have the samples that they had; make a new Dataset")
        return dataset

    def _cast(self, dtype: Any) -> _native.Dataset:
        """The same samples in other types."""
        if dtype is None:
            return self._dataset
        pairs = zip(self._wanted, _options.with_casts(self._names, dtype), strict=True)
        wanted = [own if other[1] is None else other for own, other in pairs]
        return self._reopened(wanted, self._dataset.fingerprint)

    @property
    def skipped(self) -> list[tuple[Path | MatFile, Exception]]:
        """The files that `skip_bad_files` left out, each with its error."""
        return [(self._source(file), error) for file, error in self._dataset.skipped()]

    def locate(self, index: int) -> tuple[Path | MatFile, int]:
        """A sample's absolute path, or the `MatFile` of any other source, and its index there."""
        file, position = self._dataset.locate(self._number(index))
        return self._source(file), position

    def _source(self, file: int) -> Path | MatFile:
        source = self._sources[file]
        return Path(source) if isinstance(source, str) else source

    def _number(self, index: int) -> int:
        index, count = operator.index(index), len(self)
        if not -count <= index < count:
            raise IndexError(f"there is no sample {index} among {count}")
        return index % count

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Several samples in one load. PyTorch's `DataLoader` calls it."""
        options = self._options
        if options.threads is None and (workers := _workers.count()) > 1:
            options = options._replace(threads=max(1, len(os.sched_getaffinity(0)) // workers))
        lists = self._dataset.load([*map(self._number, indices)], options)[1]
        return [dict(zip(lists, own, strict=True)) for own in zip(*lists.values(), strict=True)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dataset": self._dataset.fingerprint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._dataset = self._reopened(self._wanted, state["_dataset"])

    def __repr__(self) -> str:
        files = len(self._sources)
        return f"<matgpu.Dataset of {len(self)} samples of {self._names} in {files} files>"


def _opened(sources: list[str | MatFile]) -> list[Any]:
    """URLs are opened side by side, as each takes a few round trips."""

    def native(one: str | MatFile) -> Any:
        try:
            return one if isinstance(one, str) else one._file
        except (OSError, MatError) as error:
            if isinstance(one, MatFile) and isinstance(one._source, Url):
                return one._source.name, error
            raise

    if sum(isinstance(one, MatFile) and one._opened is None for one in sources) < 2:
        return [*map(native, sources)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2 * CONCURRENCY) as pool:
        return [*pool.map(native, sources)]


def _axes(names: list[str], axis: Axis) -> list[int | None]:
    axes = _options.for_each(names, axis, "axis")
    if isinstance(axis, Mapping) and (missing := [name for name in names if name not in axis]):
        raise KeyError(f"axis has no entry for {missing[0]!r}; None takes the whole variable")
    return [None if own is None else operator.index(own) for own in axes]


def _sources(paths: Any, *, has_axis: bool) -> list[str | MatFile]:
    is_bytes = isinstance(paths, (bytes, bytearray, memoryview))
    if is_path(paths) or is_bytes or isinstance(paths, (str, MatFile)) or hasattr(paths, "read"):
        if not has_axis:
            raise ValueError("give a list of files, or one file and the axis of its samples")
        paths = [paths]
    if isinstance(paths, (set, frozenset)):
        paths = sorted(paths)  # Each rank's process would have its own order.
    here = os.getcwd()  # noqa: PTH109 - a Path for each of a million files takes seconds.

    def source(one: Any) -> str | MatFile:
        if is_url(one) and isinstance(one := located(one, None), Url):
            return MatFile._unopened(one)
        if is_path(one):
            return os.path.join(here, os.fsdecode(one))  # noqa: PTH118
        return one if isinstance(one, MatFile) else MatFile(one)

    return [source(one) for one in paths]
