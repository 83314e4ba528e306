"""Release the slopes of a few large columns, which were tied down so that conjugate steps could find them.

Standardising a column that is k times too large makes its slope count k² times too much, both in a penalty and in the
choice among equal fits. The true optimum is the tied one plus its response to a pull on each such slope.
"""

import numpy as np

from fastgd._native.wide import Floats
from fastgd._sources.table import Array

LEAST_NOISE = 1e-10  # in a response to a pull of 1
SPILL = 1e-7  # what rounding may put on a slope that takes no part in a direction, if that noise is less
MARGIN = 1e5  # by which all that is divided by must exceed the noise


def release(points: Floats, responses: Floats, tied: Array, shares: Floats) -> bool:
    """Move the points to where the tied slopes count for only these shares. Return False if noise would decide that.

    The pulls are (1 - shares) times the slopes that they lead to.
    """
    if not len(tied):
        return True
    among = responses[:, tied]
    noise = max(10 * abs(among - among.T).max(), LEAST_NOISE)  # exact responses would be symmetric
    resistance, ways = np.linalg.eigh(np.eye(len(tied)) - among)
    is_free = resistance < noise  # tied columns depend on each other, and so their shares alone decide
    spill = max(noise, SPILL)
    ways[is_free & (abs(ways) < spill)] = 0
    system = ways.T * (shares / (1 - shares)) @ ways + np.diag(resistance * ~is_free)
    greatest_share = shares.max(where=ways[:, is_free].any(axis=1), initial=0)
    if (
        (resistance[~is_free] < MARGIN * noise).any()
        or (np.linalg.eigvalsh(system[is_free][:, is_free]) <= MARGIN * noise * greatest_share).any()
        or (abs(np.einsum("kf,kj->fj", ways[:, is_free], np.delete(responses, tied, axis=1))) > spill).any()
    ):
        return False
    sizes = system.diagonal()[:, None]
    reached = (points[:, tied] @ ways).T
    astray = reached * is_free[:, None]  # only rounding moves the points along a free way
    pulls = ways @ (np.linalg.solve(system / sizes, (reached - astray) / sizes) - astray)
    points += np.einsum("kt,kj->tj", pulls, responses)
    return True
