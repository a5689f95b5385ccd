"""What OS-ELM has learned, in the form that workers add up and the store keeps."""

from dataclasses import dataclass, field
from math import isqrt
from typing import Self

import numpy as np
import safetensors.numpy

from wearwire.features.inputs import Floats

# safetensors reserves a name, and a class may be called anything.
PREFIX = "class "


@dataclass(frozen=True, eq=False)
class Sums:
    """For each class, by name, the upper triangle of its H'H, row after row.

    H starts with a column of ones, so the triangle holds the class's count and sum of H as well.
    """

    triangles: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, classes: tuple[str, ...], matrices: Floats) -> Self:
        upper = np.tri(matrices.shape[1], dtype=bool).T
        return cls({name: m[upper] for name, m in zip(classes, matrices, strict=True) if m.any()})

    def matrix(self, name: str) -> Floats:
        size = isqrt(2 * len(self.triangles[name]))
        matrix = np.zeros((size, size))
        matrix[np.tri(size, dtype=bool).T] = self.triangles[name]
        return matrix

    @property
    def counts(self) -> dict[str, int]:
        """Rows learned, less those taken back."""
        return {name: round(triangle[0]) for name, triangle in self.triangles.items()}

    def __bool__(self) -> bool:
        return bool(self.triangles)

    def __add__(self, other: "Sums") -> "Sums":
        shared = self.triangles.keys() & other.triangles.keys()
        both = {name: self.triangles[name] + other.triangles[name] for name in shared}
        return Sums(self.triangles | other.triangles | both)

    def dumps(self) -> bytes:
        return safetensors.numpy.save({PREFIX + name: t for name, t in self.triangles.items()})

    @classmethod
    def loads(cls, data: bytes) -> Self:
        tensors = safetensors.numpy.load(data)
        return cls({key.removeprefix(PREFIX): tensors[key] for key in sorted(tensors)})
