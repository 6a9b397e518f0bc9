"""Memoizing functions of NumPy arrays by the arrays' contents.

A watch scores each new segment with the minute before it, so most of its work repeats.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any

import numpy as np

from vadflow.core.tracks import Array


@dataclass(frozen=True)
class _HashedArray:
    """An array that equals any other with the same digest. It is emptied once it has been used."""

    digest: bytes
    holder: list[Array] = field(compare=False)


def hash_array(array: Array) -> bytes:
    """Return a digest of the shape, dtype and values of `array`, which must hold no objects."""
    hasher = hashlib.sha256(f"{array.shape}{array.dtype.str}".encode())
    hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.digest()


def memoize_arrays[F: Callable[..., Any]](max_size: int) -> Callable[[F], F]:
    """Return an LRU decorator for a pure function whose arguments are all positional arrays.

    Callers share each result, so they must not modify it.
    """

    def wrap_function(function: Any) -> Any:
        @lru_cache(max_size)
        def call_function(*arguments: _HashedArray) -> Any:
            return function(*(argument.holder.pop() for argument in arguments))

        @wraps(function)
        def call_memoized(*arrays: Array) -> Any:
            return call_function(*(_HashedArray(hash_array(array), [array]) for array in arrays))

        return call_memoized

    return wrap_function
