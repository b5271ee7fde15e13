"""The library's array types, and ways to take fewer rows."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]
# Row numbers to train on, and to test on.
Split = tuple[np.ndarray, np.ndarray]

# For scikit-learn's validation, which leaves either as it is and converts any other type to the first.
FLOAT_TYPES = (np.float64, np.float32)


def at_most(limit: int, count: int) -> slice:
    """Evenly spaced rows, no more than `limit` of `count`: a bound on work that is quadratic in the rows."""
    return slice(None, None, math.ceil(count / limit))


def thinned(values: np.ndarray, max_points: int = 1500) -> np.ndarray:
    """Evenly spaced values, both ends among them. More would add weight to a page and nothing to a plot."""
    positions = np.linspace(0, len(values) - 1, min(len(values), max_points))
    return values[positions.round().astype(int)]


def quantile_groups(values: Floats, groups: int) -> np.ndarray:
    """Each value's group, numbered upwards from 0. Sizes are about equal, but ties stay together."""
    edges = np.quantile(values, np.linspace(0, 1, groups + 1)[1:-1])
    return dense_ranks(np.searchsorted(edges, values))


def dense_ranks(values: ArrayLike) -> NDArray[np.intp]:
    """Each value's place among the distinct values, from 0."""
    return np.unique(np.asarray(values), return_inverse=True)[1]
