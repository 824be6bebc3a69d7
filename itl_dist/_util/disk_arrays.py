"""Arrays that lie in a temporary file if they are large. The file goes with the array."""

import math
import mmap
import shutil
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array

MEMORY_BYTES = 2**26
"""The size of the largest array that stays in memory."""


def full(shape: tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
    """A new array of one value."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MEMORY_BYTES:
        return np.full(shape, value, dtype)
    folder = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the series need another {size / 1e9:,.1f} GB in {folder}, which has "
            f"{free / 1e9:,.1f} GB free: set TMPDIR to a larger disk"
        )
    with tempfile.TemporaryFile() as file:
        chunk = np.full(2**20, value, dtype).tobytes()
        for start in range(0, size, len(chunk)):
            file.write(chunk[: size - start])
        file.flush()
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size))


def release(*arrays: Array | None) -> None:
    """Drop from this process's memory the pages of any arrays that lie in a file."""
    for array in arrays:
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise"):
            owner.madvise(mmap.MADV_DONTNEED)
