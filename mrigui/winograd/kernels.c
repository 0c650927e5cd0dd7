/* Convolutions of 3 × 3 and 3 × 3 × 3 by Winograd's method, in float32, for processors with AVX2.
 *
 * A square of 4 × 4 outputs Y, called a cell here, depends on 6 × 6 inputs X. With the weights W,
 *
 *     Y = Aᵀ [(G W Gᵀ) ⊙ (Bᵀ X B)] A
 *
 * which takes 36 products, one at each point, where a plain convolution takes 144. The sum over the input channels, and
 * over the three planes of a 3D kernel, is taken inside the brackets, so that each transform serves many products.
 * See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
 *
 * Cells go through in groups that stay in the cache, plane after plane. The caller owns all memory and all threads, so
 * this file needs no library.
 */

#include "transforms.h"

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

enum {
    CELL = 4,
    SPAN = 6, /* the side of a cell's inputs */
    POINTS = SPAN * SPAN,
    GROUP = 24, /* cells; each shape of block in `multiply` divides it */
    MOST_BLOCK_CELLS = 8,
    MOST_BLOCK_CHUNKS = 3,
    MOST_TAPS = 3,
    VECTORS_IN_CACHE_LINE = 2,
    /* A spectrum is a group's transform, as (chunk, point, cell). Spare lines spread it over the cache's sets. */
    POINT_STEP = GROUP + VECTORS_IN_CACHE_LINE,
    CHUNK_STEP = POINTS * POINT_STEP + VECTORS_IN_CACHE_LINE,
};

typedef int32_t Mask __attribute__((vector_size(sizeof(Vector))));
static const Vector ZERO = {0};

/* One call's arrays and sizes. `Call` in library.py has the same fields. */
typedef struct {
    const Vector *inputs;   /* (sample, plane, row, column, input chunk) */
    Vector *outputs;        /* (sample, plane, row, column, output chunk) */
    Vector *weights;        /* G W Gᵀ, as (point, output chunk, tap, input channel) */
    const Vector *bias;     /* (output chunk), or null */
    const Vector *shortcut; /* like the outputs, and added to them; or null */
    Vector *scratch;        /* `scratch_floats` for each part */
    int64_t samples, planes, rows, columns, input_chunks, output_chunks;
    int64_t taps;    /* the planes that the kernel spans: 1 or 3 */
    int64_t rectify; /* whether negative outputs become zero */
    int64_t parts;   /* shares of the work, one for each thread */
} Call;

typedef struct {
    int64_t sample, plane, row, column;
} Pixel;

/* Cells of one plane that are computed together, each given by its first pixel. */
typedef struct {
    Pixel cells[GROUP];
    int count;
} Group;

/* The spectra of a group's inputs in the planes that the kernel spans. That of a plane beyond the image is null. */
typedef struct {
    const Vector *of_tap[MOST_TAPS];
} Spectra;

/* A square of one chunk's values. */
typedef struct {
    const Vector *first;
    int64_t row_step, column_step;
} Square;

/* ---- Places in the image ---- */

INLINE int64_t cells_along(int64_t side) { return (side + CELL - 1) / CELL; }

INLINE int64_t cells_in_plane(const Call *call) {
    return call->samples * cells_along(call->rows) * cells_along(call->columns);
}

INLINE int64_t index_of(const Call *call, Pixel pixel) {
    return ((pixel.sample * call->planes + pixel.plane) * call->rows + pixel.row) * call->columns + pixel.column;
}

INLINE int is_inside(const Call *call, int64_t row, int64_t column) {
    return row >= 0 && row < call->rows && column >= 0 && column < call->columns;
}

/* Find the group with this number. The next one has the same cells in the next plane, until the planes run out. */
static void find_group(const Call *call, int64_t number, Group *group) {
    int64_t in_row = cells_along(call->columns);
    int64_t in_sample = in_row * cells_along(call->rows);
    int64_t first = number / call->planes * GROUP;
    int64_t left = cells_in_plane(call) - first;
    group->count = left < GROUP ? left : GROUP;
    for (int i = 0; i < group->count; i++) {
        int64_t cell = first + i;
        group->cells[i] = (Pixel){.sample = cell / in_sample,
                                  .plane = number % call->planes,
                                  .row = cell % in_sample / in_row * CELL,
                                  .column = cell % in_row * CELL};
    }
}

/* The square of `side` pixels from `corner`. If it overhangs the image, it is copied to `spare` with zeros around. */
INLINE Square square_at(const Call *call, const Vector *image, int64_t chunks, Pixel corner, int side, Vector *spare) {
    int64_t first = index_of(call, corner) * chunks;
    int64_t row_step = call->columns * chunks;
    if (is_inside(call, corner.row, corner.column) && is_inside(call, corner.row + side - 1, corner.column + side - 1))
        return (Square){image + first, row_step, chunks};
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++) {
            int is_there = is_inside(call, corner.row + row, corner.column + column);
            spare[row * side + column] = is_there ? image[first + row * row_step + column * chunks] : ZERO;
        }
    return (Square){spare, side, 1};
}

/* Have the processor fetch some rows of a cell's width while it computes. A place beyond the image does no harm. */
INLINE void fetch_ahead(const Call *call, const Vector *image, int64_t chunks, Pixel corner, int rows) {
    for (int row = 0; row < rows; row++) {
        const Vector *first = image + (index_of(call, corner) + row * call->columns) * chunks;
        for (int64_t place = 0; place < CELL * chunks; place += VECTORS_IN_CACHE_LINE)
            __builtin_prefetch(first + place, 0, 2); /* for reading, into the second cache */
    }
}

/* ---- Between images and spectra ---- */

/* Bᵀ X B, for a group's inputs in one plane. */
static void transform_inputs(const Call *call, const Group *group, int64_t plane, Vector *spectrum) {
    for (int i = 0; i < group->count; i++) {
        Pixel cell = group->cells[i];
        Pixel corner = {cell.sample, plane, cell.row - 1, cell.column - 1};
        for (int64_t chunk = 0; chunk < call->input_chunks; chunk++) {
            Vector spare[POINTS], halfway[POINTS];
            Square x = square_at(call, call->inputs + chunk, call->input_chunks, corner, SPAN, spare);
            Vector *points = spectrum + chunk * CHUNK_STEP + i;
            for (int row = 0; row < SPAN; row++)
                inputs_to_points(x.first + row * x.row_step, x.column_step, halfway + row * SPAN, 1);
            UNROLLED for (int column = 0; column < SPAN; column++)
                inputs_to_points(halfway + column, SPAN, points + column * POINT_STEP, SPAN * POINT_STEP);
        }
    }
}

/* A Y Aᵀ, for the gradients of a group's outputs. */
static void transform_gradients(const Call *call, const Group *group, Vector *spectrum) {
    for (int i = 0; i < group->count; i++)
        for (int64_t chunk = 0; chunk < call->output_chunks; chunk++) {
            Vector spare[CELL * CELL], halfway[CELL * SPAN];
            Square y = square_at(call, call->outputs + chunk, call->output_chunks, group->cells[i], CELL, spare);
            Vector *points = spectrum + chunk * CHUNK_STEP + i;
            for (int row = 0; row < CELL; row++)
                outputs_to_points(y.first + row * y.row_step, y.column_step, halfway + row * SPAN, 1);
            UNROLLED for (int column = 0; column < SPAN; column++)
                outputs_to_points(halfway + column, SPAN, points + column * POINT_STEP, SPAN * POINT_STEP);
        }
}

/* Write what lies inside the image of one chunk of a cell, with the bias, the shortcut and the rectifier. */
INLINE void write_cell(const Call *call, Pixel cell, int64_t chunk, const Vector *y) {
    int64_t chunks = call->output_chunks;
    int64_t row_step = call->columns * chunks;
    int64_t first = index_of(call, cell) * chunks + chunk;
    int64_t rows_left = call->rows - cell.row;
    int64_t columns_left = call->columns - cell.column;
    Vector *outputs = call->outputs;
    const Vector *shortcut = call->shortcut;
    Vector bias = call->bias ? call->bias[chunk] : ZERO;
    Mask rectifies = (Mask){0} - (call->rectify != 0); /* all bits set, or none */
    for (int row = 0; row < CELL && row < rows_left; row++)
        UNROLLED for (int column = 0; column < CELL; column++) {
            if (column >= columns_left) break;
            int64_t place = first + row * row_step + column * chunks;
            Vector value = y[row * CELL + column] + bias;
            if (shortcut) value += shortcut[place];
            Mask is_cut = rectifies & (value < ZERO); /* a NaN is not, so it still shows */
            outputs[place] = (Vector)((Mask)value & ~is_cut);
        }
}

/* Aᵀ M A, into a group's outputs. */
static void write_outputs(const Call *call, const Group *group, const Vector *spectrum) {
    for (int i = 0; i < group->count; i++)
        for (int64_t chunk = 0; chunk < call->output_chunks; chunk++) {
            const Vector *points = spectrum + chunk * CHUNK_STEP + i;
            Vector halfway[CELL * SPAN], y[CELL * CELL];
            UNROLLED for (int column = 0; column < SPAN; column++)
                points_to_outputs(points + column * POINT_STEP, SPAN * POINT_STEP, halfway + column, SPAN);
            UNROLLED for (int row = 0; row < CELL; row++)
                points_to_outputs(halfway + row * SPAN, 1, y + row * CELL, 1);
            write_cell(call, group->cells[i], chunk, y);
        }
}

/* The spectra of a group's inputs, which are kept in a ring. Unless it `is_fresh`, only the last plane is new. */
static Spectra spectra_of(const Call *call, const Group *group, int is_fresh, Vector *ring) {
    Spectra spectra = {{0}};
    for (int tap = 0; tap < call->taps; tap++) {
        int64_t plane = group->cells[0].plane + tap - call->taps / 2;
        if (plane < 0 || plane >= call->planes) continue;
        Vector *spectrum = ring + plane % call->taps * call->input_chunks * CHUNK_STEP;
        if (is_fresh || tap == call->taps - 1) transform_inputs(call, group, plane, spectrum);
        spectra.of_tap[tap] = spectrum;
    }
    return spectra;
}

/* ---- Products at the points ---- */

/* The vectors of weights for one point and one output chunk. */
INLINE int64_t weights_each(const Call *call) { return call->taps * call->input_chunks * LANES; }

/* Sum weights times inputs for a block of `cells` by `chunks`, from `place` in the spectra. It stays in registers. */
INLINE void multiply_block(const Call *call, Spectra inputs, const Vector *weights, Vector *outputs, int64_t place,
                           int cells, int chunks) {
    int64_t weight_step = weights_each(call);
    Vector sums[MOST_BLOCK_CELLS][MOST_BLOCK_CHUNKS];
    UNROLLED for (int i = 0; i < cells; i++)
        UNROLLED for (int output = 0; output < chunks; output++) sums[i][output] = ZERO;
    for (int tap = 0; tap < call->taps; tap++) {
        if (!inputs.of_tap[tap]) continue;
        for (int64_t input = 0; input < call->input_chunks; input++) {
            const float *x = (const float *)(inputs.of_tap[tap] + input * CHUNK_STEP + place);
            const Vector *w = weights + (tap * call->input_chunks + input) * LANES;
            for (int lane = 0; lane < LANES; lane++)
                UNROLLED for (int i = 0; i < cells; i++)
                    UNROLLED for (int output = 0; output < chunks; output++)
                        sums[i][output] += x[i * LANES + lane] * w[output * weight_step + lane];
        }
    }
    UNROLLED for (int i = 0; i < cells; i++)
        UNROLLED for (int output = 0; output < chunks; output++)
            outputs[output * CHUNK_STEP + place + i] = sums[i][output];
}

INLINE void multiply_in_blocks(const Call *call, Spectra inputs, Vector *outputs, int point, int count, int cells,
                               int chunks) {
    for (int64_t output = 0; output < call->output_chunks; output += chunks) {
        const Vector *weights = call->weights + (point * call->output_chunks + output) * weights_each(call);
        Vector *sums = outputs + output * CHUNK_STEP;
        for (int first = 0; first < count; first += cells)
            multiply_block(call, inputs, weights, sums, point * POINT_STEP + first, cells, chunks);
    }
}

/* Sum weights times inputs at one point, for `count` cells. Twelve sums at once keep the multipliers busiest. */
static void multiply(const Call *call, Spectra inputs, Vector *outputs, int point, int count) {
    if (call->output_chunks % 2 == 0)
        multiply_in_blocks(call, inputs, outputs, point, count, 6, 2);
    else if (call->output_chunks % 3 == 0)
        multiply_in_blocks(call, inputs, outputs, point, count, 4, 3);
    else
        multiply_in_blocks(call, inputs, outputs, point, count, 8, 1);
}

/* Add inputs times the outputs' gradients at one point, summed over `count` cells, to the weights' gradients. */
static void correlate(const Call *call, Spectra inputs, const Vector *outputs, Vector *weights, int point, int count) {
    for (int64_t output = 0; output < call->output_chunks; output++)
        for (int tap = 0; tap < call->taps; tap++) {
            if (!inputs.of_tap[tap]) continue;
            const Vector *y = outputs + output * CHUNK_STEP + point * POINT_STEP;
            Vector *of_output = weights + (point * call->output_chunks + output) * weights_each(call);
            for (int64_t input = 0; input < call->input_chunks; input++) {
                const float *x = (const float *)(inputs.of_tap[tap] + input * CHUNK_STEP + point * POINT_STEP);
                Vector *w = of_output + (tap * call->input_chunks + input) * LANES;
                Vector sums[LANES] = {0};
                for (int i = 0; i < count; i++)
                    UNROLLED for (int lane = 0; lane < LANES; lane++) sums[lane] += x[i * LANES + lane] * y[i];
                UNROLLED for (int lane = 0; lane < LANES; lane++) w[lane] += sums[lane];
            }
        }
}

/* ---- One thread's share ---- */

/* Fetch what the transforms will soon need of one cell: its outputs in this group, and its inputs in the next. */
INLINE void fetch_cell(const Call *call, const Group *group, const Group *next, int i) {
    if (i < group->count) {
        fetch_ahead(call, call->outputs, call->output_chunks, group->cells[i], CELL);
        if (call->shortcut) fetch_ahead(call, call->shortcut, call->output_chunks, group->cells[i], CELL);
    }
    if (i < next->count) {
        Pixel cell = next->cells[i];
        Pixel corner = {cell.sample, cell.plane + call->taps / 2, cell.row - 1, cell.column};
        fetch_ahead(call, call->inputs, call->input_chunks, corner, SPAN);
    }
}

EXPORTED int64_t scratch_floats(const Call *call) {
    return (call->output_chunks + call->taps * call->input_chunks) * CHUNK_STEP * LANES;
}

static void do_part(const Call *call, int64_t part, int is_for_weights) {
    Vector *outputs = call->scratch + part * scratch_floats(call) / LANES;
    Vector *ring = outputs + call->output_chunks * CHUNK_STEP;
    int64_t groups = (cells_in_plane(call) + GROUP - 1) / GROUP * call->planes;
    int64_t first = groups * part / call->parts;
    int64_t last = groups * (part + 1) / call->parts;
    Group next;
    find_group(call, first, &next);
    for (int64_t number = first; number < last; number++) {
        Group group = next;
        find_group(call, number + 1, &next);
        Spectra inputs = spectra_of(call, &group, number == first || group.cells[0].plane == 0, ring);
        if (is_for_weights) {
            Vector *own_weights = call->weights + part * POINTS * call->output_chunks * weights_each(call);
            transform_gradients(call, &group, outputs);
            for (int point = 0; point < POINTS; point++)
                correlate(call, inputs, outputs, own_weights, point, group.count);
        } else {
            for (int point = 0; point < POINTS; point++) {
                fetch_cell(call, &group, &next, point); /* a cell at each point spreads the fetching out */
                multiply(call, inputs, outputs, point, group.count);
            }
            write_outputs(call, &group, outputs);
        }
    }
}

/* Compute the outputs. */
EXPORTED void convolve(int64_t first_part, int64_t last_part, const Call *call) {
    for (int64_t part = first_part; part < last_part; part++) do_part(call, part, 0);
}

/* Read `outputs` as gradients, and add the gradients of the weights to `weights`, which has a copy for each part. */
EXPORTED void add_weight_gradients(int64_t first_part, int64_t last_part, const Call *call) {
    for (int64_t part = first_part; part < last_part; part++) do_part(call, part, 1);
}
