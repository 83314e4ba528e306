"""Arrays of 106-bit numbers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastgd._native import kernel

Floats = NDArray[np.float64]
Pairs = NDArray[np.complex128]
_PAIR = np.dtype(np.complex128)


class Wide:
    """An array whose entries are each the sum of a high and a low float64.

    The two parts are stored as a complex number's, so NumPy does the indexing and broadcasting, and the kernel the
    arithmetic. Floats mix in exactly.
    """

    __slots__ = ("pairs",)
    __array_ufunc__ = None  # so that NumPy never applies complex arithmetic

    def __init__(self, values: ArrayLike) -> None:
        self.pairs: Pairs = np.asarray(values, _PAIR)

    @classmethod
    def zeros(cls, *shape: int) -> Wide:
        return cls(np.zeros(shape, np.complex128))

    @classmethod
    def identity(cls, size: int) -> Wide:
        return cls(np.eye(size, dtype=np.complex128))

    @classmethod
    def beside(cls, *parts: Wide) -> Wide:
        return cls(np.ascontiguousarray(np.concatenate([part.pairs for part in parts], axis=-1)))

    @property
    def high(self) -> Floats:
        """The entries, rounded to float64."""
        return self.pairs.real

    @property
    def T(self) -> Wide:
        return Wide(self.pairs.T)

    def copy(self) -> Wide:
        return Wide(self.pairs.copy())

    def diagonal(self) -> Wide:
        return Wide(self.pairs.diagonal())

    def scaled(self, exponent: Any) -> Wide:
        """Return self * 2 ** exponent, even where that power is out of float64's range."""
        parts = np.ldexp(self.pairs[..., None].view(np.float64), exponent[..., None], order="C")
        return Wide(parts.view(np.complex128)[..., 0])

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: Any) -> Wide:
        return Wide(self.pairs[index])

    def __setitem__(self, index: Any, value: Operand) -> None:
        self.pairs[index] = _pairs(value)

    def __neg__(self) -> Wide:
        return Wide(-self.pairs)

    def __add__(self, other: Operand) -> Wide:
        return Wide(kernel.wide_add(self.pairs, _pairs(other)))

    def __sub__(self, other: Operand) -> Wide:
        return Wide(kernel.wide_add(self.pairs, -_pairs(other)))

    def __mul__(self, other: Operand) -> Wide:
        return Wide(kernel.wide_multiply(self.pairs, _pairs(other)))

    def __truediv__(self, other: Operand) -> Wide:
        return Wide(kernel.wide_divide(self.pairs, _pairs(other)))

    def __matmul__(self, other: Wide) -> Wide:
        return Wide(kernel.wide_matmul(self.pairs, np.ascontiguousarray(other.pairs)))


Operand = Wide | NDArray[Any] | float


def _pairs(value: Operand) -> Any:
    return value.pairs if isinstance(value, Wide) else value
