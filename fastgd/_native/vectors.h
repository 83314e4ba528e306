/* The vector primitives. Every loop is written in Cython on top of them, once, for any number of lanes. */
#include <math.h>
#include <string.h>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* A tile of sums is TILE_ROWS (or EXACT_ROWS) by four vectors: as many as the registers hold. */
#if defined(__AVX512F__)
enum { LANES = 8, TILE_ROWS = 4, EXACT_ROWS = 2 };
#define multiply_add _mm512_fmadd_pd
#elif defined(__AVX2__)
enum { LANES = 4, TILE_ROWS = 3, EXACT_ROWS = 1 };
#define multiply_add _mm256_fmadd_pd
#elif defined(__aarch64__)
enum { LANES = 2, TILE_ROWS = 4, EXACT_ROWS = 2 };
#define multiply_add(a, b, c) ((vec)vfmaq_f64(c, a, b))
#else
enum { LANES = 2, TILE_ROWS = 2, EXACT_ROWS = 1 };
#define multiply_add(a, b, c) ((a) * (b) + (c))
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef double quad __attribute__((vector_size(32), aligned(8)));
typedef double duo __attribute__((vector_size(16), aligned(8)));
typedef long long mask __attribute__((vector_size(8 * LANES)));

static inline vec load(const double *from) { vec v; memcpy(&v, from, sizeof v); return v; }
static inline void store(double *to, vec v) { memcpy(to, &v, sizeof v); }
static inline vec splat(double x) { return x - (vec){0}; }
static inline vec blend(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
static inline vec lower(vec best, vec x) { return blend((mask)(x < best), x, best); } /* both pass over a NaN in x */
static inline vec upper(vec best, vec x) { return blend((mask)(x > best), x, best); }
#define prefetch(address) __builtin_prefetch(address)

#if defined(__FMA__)
#define multiply_add_one fma
#define multiply_add_duo(a, b, c) _mm_fmadd_pd(_mm_set1_pd(a), b, c)
#define multiply_add_quad(a, b, c) _mm256_fmadd_pd(_mm256_set1_pd(a), b, c)
#else
#define multiply_add_one(a, b, c) ((a) * (b) + (c))
#define multiply_add_duo multiply_add_one
#define multiply_add_quad multiply_add_one
#endif
#define quad_of(a, b, c, d) ((quad){a, b, c, d})
#define store_quad(to, v) (*(quad *)(to) = (v))
#define first_lane(v) ((v)[0])

/* Two float32 in the place of each double. A cast between the two types keeps the bits. */
typedef float singles __attribute__((vector_size(8 * LANES)));
static inline vec pair_up(vec a, vec b) {
#if defined(__AVX512F__)
#define SPREAD(v) (mask)_mm512_cvtepu32_epi64((__m256i)_mm512_cvtpd_ps(v))
    return (vec)(SPREAD(a) | SPREAD(b) << 32);
#elif defined(__AVX2__)
    __m256 both = _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a));
    return (vec)_mm256_permutevar8x32_ps(both, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#else
    return (vec)(singles){a[0], b[0], a[1], b[1]};
#endif
}
#if defined(__AVX512F__)
#define multiply_add_singles _mm512_fmadd_ps
#elif defined(__AVX2__)
#define multiply_add_singles _mm256_fmadd_ps
#else
#define multiply_add_singles(a, b, c) ((a) * (b) + (c))
#endif

/* An address that is worked out once. Left to itself, the compiler may redo its last steps for each offset from it. */
static inline double *opaque(double *address) { __asm__("" : "+r"(address)); return address; }

/* A load that stays in a register. Left to itself, the compiler may repeat it in each instruction that uses it. */
static inline vec load_once(const double *from) {
    vec v = load(from);
#if defined(__AVX2__)
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* The first `count` lanes, which are fewer than all, without touching the memory of the others. */
static inline vec load_first(const double *from, long count) {
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(__AVX2__)
    return _mm256_maskload_pd(from, (__m256i)((mask){0, 1, 2, 3} < count));
#else
    return (vec){*from, 0};
#endif
}

/* The same from float32. */
#if defined(__AVX512F__)
#define load_first_singles(from, count) _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << (count)) - 1, from))
#elif defined(__AVX2__)
#define load_first_singles(from, count) \
    _mm256_cvtps_pd(_mm_maskload_ps(from, _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3))))
#else
#define load_first_singles(from, count) ((vec){*(from), 0})
#endif

/* a * b - c with the product unrounded, for c near a * b. Without FMA, Dekker's halves multiply exactly. */
#if defined(__FMA__) || defined(__aarch64__)
#define excess(a, b, c) fma(a, b, -(c))
#define excesses(a, b, c) multiply_add(a, b, -(c))
#else
#define HALF(x) ((x) * 134217729.0 - ((x) * 134217729.0 - (x)))
#define DEFINE_EXCESS(name, T)                                                            \
    static inline T name(T a, T b, T c) {                                                 \
        T p = a * b, ah = HALF(a), bh = HALF(b), al = a - ah, bl = b - bh;                \
        return (p - c) + ((((ah * bh - p) + ah * bl) + al * bh) + al * bl);               \
    }
DEFINE_EXCESS(excess, double)
DEFINE_EXCESS(excesses, vec)
#endif

/* A vector's worth, or four, of adjacent numbers of any type, as doubles. */
#define load_lanes(from) ({ vec v; for (int k = 0; k < LANES; k++) v[k] = (from)[k]; v; })
#define load_evens(from) ({ vec v; for (int k = 0; k < LANES; k++) v[k] = (from)[2 * k]; v; })
#define load_quad(from) ((quad){(double)(from)[0], (double)(from)[1], (double)(from)[2], (double)(from)[3]})

/* transpose: LANES rows of four numbers become four columns. add_totals: out[k] += the sum of v[k]'s lanes.
   add_subtotals stops where the four sums fill one vector, and finish_subtotals later moves them to `out`. */
#if defined(__AVX512F__)
#define JOIN(a, b) _mm512_insertf64x4(_mm512_castpd256_pd512(a), b, 1)
#define EVEN_PAIRS(a, b) _mm512_shuffle_f64x2(a, b, 0x88)
#define ODD_PAIRS(a, b) _mm512_shuffle_f64x2(a, b, 0xDD)
#define EVENS _mm512_unpacklo_pd
#define ODDS _mm512_unpackhi_pd
#elif defined(__AVX2__)
#define EVEN_PAIRS(a, b) _mm256_permute2f128_pd(a, b, 0x20)
#define ODD_PAIRS(a, b) _mm256_permute2f128_pd(a, b, 0x31)
#define EVENS _mm256_unpacklo_pd
#define ODDS _mm256_unpackhi_pd
#else
#define EVENS(a, b) ((vec){(a)[0], (b)[0]})
#define ODDS(a, b) ((vec){(a)[1], (b)[1]})
#endif

static inline void transpose(const quad *rows, vec *out) {
#if defined(__AVX512F__)
    vec a = JOIN(rows[0], rows[2]), b = JOIN(rows[1], rows[3]), c = JOIN(rows[4], rows[6]), d = JOIN(rows[5], rows[7]);
#elif defined(__AVX2__)
    vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
#endif
#if defined(__AVX2__)
    out[0] = EVEN_PAIRS(EVENS(a, b), EVENS(c, d));
    out[1] = EVEN_PAIRS(ODDS(a, b), ODDS(c, d));
    out[2] = ODD_PAIRS(EVENS(a, b), EVENS(c, d));
    out[3] = ODD_PAIRS(ODDS(a, b), ODDS(c, d));
#else
    for (int k = 0; k < 4; k++) out[k] = (vec){rows[0][k], rows[1][k]};
#endif
}

#if defined(__AVX2__)
enum { SUBTOTALS = LANES };
static inline vec fold_lanes(const vec *v) {
    vec ab = EVENS(v[0], v[1]) + ODDS(v[0], v[1]), cd = EVENS(v[2], v[3]) + ODDS(v[2], v[3]);
    return EVEN_PAIRS(ab, cd) + ODD_PAIRS(ab, cd);
}
static inline void add_subtotals(double *out, const vec *v) { store(out, load(out) + fold_lanes(v)); }
#else
enum { SUBTOTALS = 4 };
static inline void add_subtotals(double *out, const vec *v) { for (int k = 0; k < 4; k++) out[k] += v[k][0] + v[k][1]; }
#endif

#if defined(__AVX512F__)
#define AS_TOTALS(v) _mm512_castpd512_pd256(EVEN_PAIRS(v, v) + ODD_PAIRS(v, v))
static inline void add_totals(double *out, const vec *v) { *(quad *)out += AS_TOTALS(fold_lanes(v)); }
#define read_subtotals(from) AS_TOTALS(load(from))
#else
#define add_totals add_subtotals
#define read_subtotals load_quad
#endif

static inline void finish_subtotals(double *out, double *subtotals) {
    *(quad *)out += read_subtotals(subtotals);
    memset(subtotals, 0, SUBTOTALS * sizeof(double));
}

static inline double lane(vec v, int k) { return v[k]; }
static inline double total(vec v) {
    for (int half = LANES / 2; half; half /= 2)
        for (int k = 0; k < half; k++) v[k] += v[k + half];
    return v[0];
}

/* The return type of a function that is compiled anew for each call's constants, however long it is. */
#define inlined __attribute__((always_inline)) void
