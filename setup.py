"""Compile the kernel once for each instruction set. FASTGD_BOUNDSCHECK=1 makes a bounds-checked build."""

import os
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("fastgd/_native")
CHECKED = os.environ.get("FASTGD_BOUNDSCHECK") == "1"

# The 106-bit arithmetic depends on where each rounding falls, so the compiler may not fuse operations by itself.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
FLAGS += ["-falign-loops=64"]  # a short loop that straddles a cache line can take a third longer
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]

modules: dict[str, list[str]] = {"processor": [], "baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    modules |= {"baseline": ["-msse4.2"], "avx2": AVX2, "avx512": AVX512}  # NumPy needs SSE4.2 too

extensions = [
    Extension(
        f"fastgd._native.{name}",
        [str(NATIVE / f"{name}.pyx")],
        depends=[str(NATIVE / "vectors.h")],
        include_dirs=[str(NATIVE), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags,
    )
    for name, flags in modules.items()
]
extensions.append(
    Extension("fastgd._estimators.shortcuts", ["fastgd/_estimators/shortcuts.pyx"], extra_compile_args=["-g0"])
)
directives = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=directives, force=True),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
