"""Returning freed memory to the operating system."""

import ctypes


def trim_heap() -> None:
    """Release the heap's free pages, if the C library is glibc.

    Converting a model's weights leaves hundreds of MB of holes between the tensors that remain.
    """
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim:
        malloc_trim(0)
