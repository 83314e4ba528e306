"""Which vector builds this processor and its operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma"))
    #define RUNS_AVX512 (RUNS_AVX2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw"))
    """
    bint RUNS_AVX2, RUNS_AVX512


def builds():
    """Return the names of the builds that can run here, slowest first."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    return [name for name in runs if runs[name]]
