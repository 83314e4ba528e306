"""Release the slopes of a few large columns, which were tied down so that conjugate steps could find them.

Standardising a column that is k times too large makes its slope count k² times too much, both in a penalty and in the
choice among equal fits. The true optimum is the tied one plus its response to a pull on each such slope.
"""

import numpy as np

from fastgd._native.wide import Floats
from fastgd._sources.table import Array

NOISE = 1e-10  # in a response to a pull of 1
SPILL = 1e-7  # the most that noise may put on a slope that takes no part in a direction
CLEAR = 1e-5  # the least that is divided by, since it magnifies that noise


def release(points: Floats, responses: Floats, tied: Array, shares: Floats) -> bool:
    """Move the points to where the tied slopes count for only these shares. Return False if noise would decide that.

    The pulls are (1 - shares) times the slopes that they lead to.
    """
    if not len(tied):
        return True
    resistance, ways = np.linalg.eigh(np.eye(len(tied)) - responses[:, tied])
    is_free = resistance < NOISE  # tied columns depend on each other, and so their shares alone decide
    ways[is_free & (abs(ways) < SPILL)] = 0
    system = ways.T * (shares / (1 - shares)) @ ways + np.diag(resistance * ~is_free)
    greatest_share = shares.max(where=ways[:, is_free].any(axis=1), initial=0)
    is_faint = np.linalg.eigvalsh(system[is_free][:, is_free]) <= CLEAR * greatest_share
    spill = np.einsum("kf,kj->fj", ways[:, is_free], np.delete(responses, tied, axis=1))  # so it was not quite free
    if is_faint.any() or (resistance[~is_free] < CLEAR).any() or (abs(spill) > SPILL).any():
        return False
    sizes = system.diagonal()[:, None]
    reached = (points[:, tied] @ ways).T
    astray = reached * is_free[:, None]  # only rounding moves the points along a free way
    pulls = ways @ (np.linalg.solve(system / sizes, (reached - astray) / sizes) - astray)
    points += np.einsum("kt,kj->tj", pulls, responses)
    return True
