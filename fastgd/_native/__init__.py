"""Choose, once, the build of the kernel that this processor runs fastest."""

import importlib
import os
from typing import TYPE_CHECKING

from fastgd._native.processor import builds

BUILD = os.environ.get("FASTGD_BUILD") or builds()[-1]
if BUILD not in builds():
    raise ImportError(f"FASTGD_BUILD={BUILD!r} cannot run on this processor. Unset it, or use one of {builds()}.")

if TYPE_CHECKING:
    from fastgd._native import baseline as kernel
else:
    kernel = importlib.import_module(f"{__name__}.{BUILD}")

__all__ = ["BUILD", "builds", "kernel"]
