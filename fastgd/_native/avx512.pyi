from fastgd._native.baseline import *  # noqa: F403
