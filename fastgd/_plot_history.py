"""Draw J against the step."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib import ticker

from fastgd._native.wide import Floats
from fastgd._solvers.stability import DivergenceError


def draw_history(ax: Any, runs: list[tuple[str, Floats]], minima: list[float]) -> None:
    seen = Counter[str]()
    for label, losses in runs:
        seen[label] += 1
        label += f" ({seen[label]})" if seen[label] > 1 else ""
        ax.plot(losses, label=label, marker="o", markersize=4, markevery=1 if len(losses) <= 30 else [-1])

    steps = [max(len(losses) - 1, 1) for _, losses in runs]
    shown = np.concatenate([losses for _, losses in runs])
    shown = shown[np.isfinite(shown)]
    # The minimum of a perfect fit is rounding, and would take up the whole axis.
    if minima := sorted({J for J in minima if 1e-15 * shown.max(initial=0) < J < np.inf}):
        ax.hlines(minima, 0, max(steps), colors="gray", linestyles="--", linewidths=1, label="minimum", zorder=1)
    _scale_for_loss(ax, np.append(shown, minima))
    if max(steps) > 100 * min(steps):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.1, 1.3 * max(steps))
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="step", ylabel="J")
    ax.legend(loc="upper right")


def run_of(model: Any) -> tuple[str, Floats]:
    """Return a descent's label and its J."""
    if isinstance(model, DivergenceError):
        method, eta, losses, outcome = model.method, model.eta, model.loss_history, ", diverged"
    elif hasattr(model, "loss_history_"):
        (method, eta), losses, outcome = model._descent, model.loss_history_, ""
    else:
        raise ValueError(
            f"This {type(model).__name__} has no loss_history_. Give history models that were fitted by fit_gd, or "
            "DivergenceErrors, each as its own argument."
        )
    return f"{method}, {'own steps' if eta is None else f'eta={eta:g}'}{outcome}", losses


def _scale_for_loss(ax: Any, losses: Floats) -> None:
    if not losses.any():
        return
    least, most = losses[losses > 0].min(), losses.max()
    if losses.min() <= 0:  # a perfect fit, which no logarithm reaches
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        ax.set_ylim(bottom=0)
        return
    ax.set_yscale("log")
    if most / 1000 < least:  # powers of ten alone would leave the axis almost bare
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if most / 10 > least else ticker.AutoLocator())
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())
