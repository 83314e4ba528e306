"""Draw a bowl of J as a curve, as contours or as a surface."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap

from fastgd._native.wide import Floats
from fastgd._plot_bowl import Bowl

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that holds a user's column name
LEGEND: dict[str, Any] = {"fontsize": "small", "markerscale": 0.8}
BLUE, ORANGE = "#2a6fb0", "#e8590c"
SHADES = ListedColormap(colormaps["Blues_r"](np.linspace(0.25, 1, 256)))

RINGS, RING_RATIO = 15, 1.4  # each contour is this much wider than the last, so narrow valleys show too
LONGEST_VALLEY = 8  # widths; a view that followed a longer one to its ends would show only a line
ALIKE = 3  # parameters whose steepness is within this ratio share one scale, so that steps cross contours squarely
MARGIN = 1.2
CORNERS = {"upper right": (1, 1), "lower left": (-1, -1), "upper left": (-1, 1), "lower right": (1, -1)}  # best first
CLEARANCE = 0.75  # of the view's half side: what the legend needs
DOTTED_STEPS = 50  # later ones would merge


def draw_curve(ax: Any, bowl: Bowl, path: Floats | None, fitted: Floats) -> None:
    offsets = np.linspace(-1, 1, 201)[:, None] * _reach(bowl, path, fitted)
    ax.plot(bowl.optimum[0] + offsets[:, 0], bowl.minimum + bowl.rise(offsets), color=BLUE, label="J")
    _draw_marks(ax, bowl, path, fitted, with_height=True)
    ax.set_xlabel(bowl.labels[0], **PLAIN)
    ax.set_ylabel("J")
    ax.legend(loc="upper center", **LEGEND)


def draw_contours(ax: Any, bowl: Bowl, path: Floats | None, fitted: Floats) -> None:
    reach = _reach(bowl, path, fitted)
    corners = reach * [[1, 1], [1, -1]]
    radii = np.sqrt(bowl.rise(corners).max() or 1) / RING_RATIO ** np.arange(RINGS)[::-1]
    levels = bowl.minimum + np.append(0, radii**2)

    # A square grid would break a narrow valley into beads. This one runs along it, and is finest near the optimum.
    shear, (wall, floor) = _valley(bowl)
    across, along = reach[0] + abs(shear) * reach[1], reach[1]
    mesh = _mesh(bowl, _graded(across, across * wall / radii[0]), _graded(along, along * floor / radii[0])[:, None])
    bands = ax.contourf(*mesh, levels=levels, colors=SHADES(np.linspace(0, 1, RINGS)))
    ax.contour(*mesh, levels=levels[1:], colors=BLUE, linewidths=0.4, alpha=0.6)
    digits = max(3, 2 + int(np.log10(levels[3] / (levels[3] - levels[0]))))
    key = ax.inset_axes((1.04, 0, 0.04, 0.93))
    ax.figure.colorbar(bands, cax=key, ticks=levels[::3], format=f"%.{digits}g")
    key.set_title("J", fontsize="medium")

    _draw_marks(ax, bowl, path, fitted, with_height=False)
    low, high = bowl.optimum - reach, bowl.optimum + reach
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), box_aspect=1)
    _label(ax, bowl)
    marks = _offsets(bowl, path, fitted) / reach
    emptiest = max(CORNERS, key=lambda name: min(abs(marks - CORNERS[name]).max(axis=1).min(), CLEARANCE))
    ax.legend(loc=emptiest, **LEGEND)


def draw_surface(ax: Any, bowl: Bowl, path: Floats | None, fitted: Floats) -> None:
    """Draw the bowl up to a level rim, since the corners of a square would tower over it."""
    height, (shear, slopes) = 1.05 * _height(bowl, path, fitted), _valley(bowl)
    limits = MARGIN * np.maximum(_reach(bowl, path, fitted), _bounds(bowl, height))
    across, along = height / np.maximum(slopes, height / limits)
    along = along * np.cos(np.linspace(0, np.pi, 41))[:, None]
    narrowing = np.sqrt(np.maximum(1 - (along * slopes[1] / height) ** 2, 0))
    mesh = _mesh(bowl, across * narrowing * np.linspace(-1, 1, 31), along)
    ax.computed_zorder = False  # keeps the path in front of the near wall
    ax.plot_surface(*mesh, rstride=1, cstride=1, cmap=SHADES, alpha=0.6, edgecolor=(0.16, 0.44, 0.69), linewidth=0.15)
    _draw_marks(ax, bowl, path, fitted, with_height=True)
    ax.view_init(elev=32, azim=-115 if shear > 0 else -65)  # nearly across the valley, which end on is only a sliver
    ax.set_box_aspect((4, 4, 2.6), zoom=0.92)
    _label(ax, bowl)
    ax.tick_params(labelsize="small", pad=0)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 12  # clear of long tick labels
    ax.set_zlabel("J")
    ax.legend(loc="upper right", **LEGEND)


def _draw_marks(ax: Any, bowl: Bowl, path: Floats | None, fitted: Floats, *, with_height: bool) -> None:
    def mark(thetas: Floats, label: str, **style: Any) -> None:
        heights = [bowl.minimum + bowl.rise(thetas - bowl.optimum)] if with_height else []
        ax.plot(*thetas.T, *heights, label=label, zorder=3, **{"color": ORANGE, "linestyle": ""} | style)

    mark(bowl.optimum[None], "optimum", marker="*", markersize=16, color="gold", markeredgecolor="black")
    if path is not None:
        mark(path, "path", linestyle="-", linewidth=1.2, marker=".", markersize=5, markevery=slice(DOTTED_STEPS))
        mark(path[:1], "start", marker="o", markerfacecolor="white", markeredgewidth=1.5)
    mark(fitted[None], "model" if path is None else "end", marker="o", markersize=4.5, markeredgecolor="black")


def _label(ax: Any, bowl: Bowl) -> None:
    ax.set_xlabel(bowl.labels[0], **PLAIN)
    ax.set_ylabel(bowl.labels[1], **PLAIN)
    ax.locator_params(nbins=5)
    ax.ticklabel_format(scilimits=(-4, 6))


def _offsets(bowl: Bowl, path: Floats | None, fitted: Floats) -> Floats:
    return (fitted[None] if path is None else path) - bowl.optimum


def _height(bowl: Bowl, path: Floats | None, fitted: Floats) -> float:
    """Return the root of how far above the minimum to look: to the top of the path, or else by y's variance."""
    rise = float(bowl.rise(_offsets(bowl, path, fitted)).max())
    if path is None or rise <= 1e-8 * bowl.minimum:  # contours that close could not be told apart
        rise = max(rise, bowl.y_variance, bowl.minimum)
    return float(np.sqrt(rise)) or 1.0


def _widths(bowl: Bowl, height: float) -> Floats:
    """Return how far each parameter alone must move to climb so high. That of a column of zeros never does."""
    return height / np.where(bowl.steepness > 0, bowl.steepness, height / np.maximum(abs(bowl.optimum), 1))


def _bounds(bowl: Bowl, height: float) -> Floats:
    """Return half the sides of the box around the contour at this height, with a long valley cut short."""
    sine = 1.0 if not bowl.steepness.all() else abs(bowl.root[-1, -1]) / bowl.steepness[-1]
    return _widths(bowl, height) / max(sine, 1 / LONGEST_VALLEY)


def _reach(bowl: Bowl, path: Floats | None, fitted: Floats) -> Floats:
    """Return how far the view extends from the optimum, along each parameter."""
    height, reach = _height(bowl, path, fitted), abs(_offsets(bowl, path, fitted)).max(axis=0)
    reach = np.maximum(reach, _bounds(bowl, height) if path is None else _widths(bowl, height) / 10)
    if bowl.steepness.max() < ALIKE * bowl.steepness.min():
        reach[:] = reach.max()
    return np.maximum(MARGIN * reach, 1e-11 * abs(bowl.optimum))  # float64 must tell the ticks apart


def _valley(bowl: Bowl) -> tuple[float, Floats]:
    """Return the floor's shear, and the steepness across the valley and along it.

    The floor moves back by the shear in the first parameter, as the second grows by 1.
    """
    shear = bowl.root[0, 1] / bowl.root[0, 0] if bowl.root[0, 0] else 0.0
    return shear, abs(bowl.root.diagonal()) if bowl.root[0, 0] else bowl.steepness


def _mesh(bowl: Bowl, across: Floats, along: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the two parameters and J, at points that are given across the valley and along it."""
    offsets = np.stack(np.broadcast_arrays(across - _valley(bowl)[0] * along, along), axis=-1)
    theta = bowl.optimum + offsets
    return theta[..., 0], theta[..., 1], bowl.minimum + bowl.rise(offsets)


def _graded(span: float, contrast: float) -> Floats:
    """Return points from -span to span, which are `contrast` times closer together in the middle."""
    contrast = max(contrast, 1)
    return span / contrast * np.sinh(np.linspace(-1, 1, 241) * np.arcsinh(contrast))
