/* Winograd's transforms along one axis, for the points 0, 1, -1, 2, -2 and infinity.
 *
 * Each works on 8 channels at once. A `step` is the distance between neighbours in its array.
 */

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

enum { LANES = 8 };

/* A chunk of channels, which fills one AVX2 register. */
typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Bᵀ x: from 6 inputs to 6 points. */
INLINE void inputs_to_points(const Vector *x, int64_t x_step, Vector *points, int64_t step) {
    Vector even_at_1 = x[4 * x_step] - 4 * x[2 * x_step];
    Vector odd_at_1 = x[3 * x_step] - 4 * x[x_step];
    Vector even_at_2 = x[4 * x_step] - x[2 * x_step];
    Vector half_odd_at_2 = x[3 * x_step] - x[x_step];
    Vector at_0 = 4 * x[0] - 5 * x[2 * x_step] + x[4 * x_step];
    Vector at_infinity = 4 * x[x_step] - 5 * x[3 * x_step] + x[5 * x_step];
    points[0] = at_0;
    points[step] = even_at_1 + odd_at_1;
    points[2 * step] = even_at_1 - odd_at_1;
    points[3 * step] = even_at_2 + 2 * half_odd_at_2;
    points[4 * step] = even_at_2 - 2 * half_odd_at_2;
    points[5 * step] = at_infinity;
}

/* Aᵀ m: from 6 points to 4 outputs. */
INLINE void points_to_outputs(const Vector *points, int64_t step, Vector *y, int64_t y_step) {
    Vector sum_at_1 = points[step] + points[2 * step];
    Vector gap_at_1 = points[step] - points[2 * step];
    Vector sum_at_2 = points[3 * step] + points[4 * step];
    Vector gap_at_2 = points[3 * step] - points[4 * step];
    y[0] = points[0] + sum_at_1 + sum_at_2;
    y[y_step] = gap_at_1 + 2 * gap_at_2;
    y[2 * y_step] = sum_at_1 + 4 * sum_at_2;
    y[3 * y_step] = gap_at_1 + 8 * gap_at_2 + points[5 * step];
}

/* A y: from the gradients of 4 outputs to those of 6 points. */
INLINE void outputs_to_points(const Vector *y, int64_t y_step, Vector *points, int64_t step) {
    Vector even_at_1 = y[0] + y[2 * y_step];
    Vector odd_at_1 = y[y_step] + y[3 * y_step];
    Vector even_at_2 = y[0] + 4 * y[2 * y_step];
    Vector half_odd_at_2 = y[y_step] + 4 * y[3 * y_step];
    points[0] = y[0];
    points[step] = even_at_1 + odd_at_1;
    points[2 * step] = even_at_1 - odd_at_1;
    points[3 * step] = even_at_2 + 2 * half_odd_at_2;
    points[4 * step] = even_at_2 - 2 * half_odd_at_2;
    points[5 * step] = y[3 * y_step];
}
