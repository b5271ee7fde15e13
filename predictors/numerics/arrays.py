"""The library's array types, and ways to take fewer rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]
# Row numbers to train on, and to test on.
Split = tuple[np.ndarray, np.ndarray]


def at_most(limit: int, count: int) -> slice:
    """Evenly spaced rows, no more than `limit` of `count`: a bound on work that is quadratic in the rows."""
    return slice(None, None, -(-count // limit))


def thinned(values: np.ndarray, most: int = 1500) -> np.ndarray:
    """Evenly spaced values, both ends among them. More would add weight to a page and nothing to a plot."""
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]


def quantile_groups(values: Floats, groups: int) -> np.ndarray:
    """Each value's group, numbered upwards from 0. Sizes are about equal, but ties stay together."""
    edges = np.quantile(values, np.linspace(0, 1, groups + 1)[1:-1])
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
