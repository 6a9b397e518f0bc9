"""Arrays that are read on demand: a view of an NPY file, and a concatenation of arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from vadflow.core.tracks import Array


@dataclass(frozen=True)
class LazyArray:
    """A C-order array at byte `offset` of `path`, which `np.asarray` reads into memory.

    Slicing axis 0 returns another `LazyArray`. Unlike a memory map, it holds no file descriptor
    and no resident pages, so any number of videos of any length can be referenced at once.
    """

    path: Path
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @classmethod
    def from_memmap(cls, memmap: np.memmap[Any, Any]) -> Self:
        return cls(Path(str(memmap.filename)), memmap.offset, memmap.dtype, memmap.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice) -> Self:
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise IndexError(f"A LazyArray slice must have step 1, got {step}. Use np.asarray.")
        skipped_bytes = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        shape = (max(stop - start, 0), *self.shape[1:])
        return replace(self, offset=self.offset + skipped_bytes, shape=shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.offset)
        return values.reshape(self.shape).astype(dtype or self.dtype, copy=False)


class ConcatenatedArray:
    """`parts` joined along axis 0. Like a `LazyArray`, it supports slicing and `np.asarray`."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = parts
        self._offsets = np.cumsum([0, *map(len, parts)])
        self.dtype = parts[0].dtype
        self.shape = (int(self._offsets[-1]), *parts[0].shape[1:])
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice) -> Any:
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise IndexError(f"A lazy array's slice must have step 1, got {step}. Use np.asarray.")
        if stop <= start:
            return self._parts[0][:0]
        first_part = int(np.searchsorted(self._offsets, start, "right")) - 1
        stop_part = int(np.searchsorted(self._offsets, stop))
        slices = []
        for part_index in range(first_part, stop_part):
            offset = int(self._offsets[part_index])
            slices.append(self._parts[part_index][max(start - offset, 0) : stop - offset])
        return slices[0] if len(slices) == 1 else ConcatenatedArray(slices)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate([np.asarray(part, dtype) for part in self._parts])


def select_first_crop(features: Any) -> Any:
    """Return crop 0 of (snippets, crops, ...). A `LazyArray` with one crop stays lazy."""
    if isinstance(features, LazyArray) and features.shape[1] == 1:
        return replace(features, shape=(len(features), *features.shape[2:]))
    return np.asarray(features)[:, 0]
