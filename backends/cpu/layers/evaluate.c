/* Runs an expression: cuts its space into tiles, and applies each term's function to a tile. */
#include "cpu/layers/copy.h"
#include "cpu/layers/expression.h"

typedef enum term_source {
    IN_PLACE, /* a tensor, read where it lies */
    LOADED,   /* a tensor, gathered or converted into a slot */
    HOISTED,  /* loaded, and the same for every tile */
    COMPUTED,
} term_source;

typedef struct planned_term {
    cpu_term term;
    term_source source;
    ferry_type type;
    int32_t slot; /* its tile in the scratch; -1 if it needs none */
} planned_term;

/* The space's last two axes are the tiles' rows and columns. */
typedef struct evaluation {
    const cpu_tile_kernels *kernels;
    const cpu_copy_kernels *copier;
    cpu_space space;
    size_t tile_rows, tile_columns, tile_count, cost;
    int32_t output, slot_count, count;
    cpu_access output_access;
    planned_term terms[];
} evaluation;

typedef struct tile_place {
    size_t start[CPU_MAX_AXES];
    size_t rows, columns;
} tile_place;

static size_t slot_floats(const evaluation *e) {
    return cpu_worker_floats(e->tile_rows * e->tile_columns);
}

static void seek_tile(const evaluation *e, size_t index, tile_place *place) {
    for (int32_t axis = e->space.rank - 1; axis >= 0; axis--) {
        int32_t depth = e->space.rank - axis;
        size_t side = depth == 1 ? e->tile_columns : depth == 2 ? e->tile_rows : 1;
        size_t count = cpu_divide_up(e->space.dims[axis], side);
        place->start[axis] = index % count * side;
        index /= count;
    }
}

static void next_tile(const evaluation *e, tile_place *place) {
    for (int32_t axis = e->space.rank - 1; axis >= 0; axis--) {
        int32_t depth = e->space.rank - axis;
        place->start[axis] += depth == 1 ? e->tile_columns : depth == 2 ? e->tile_rows : 1;
        if (place->start[axis] < e->space.dims[axis])
            return;
        place->start[axis] = 0;
    }
}

static ptrdiff_t tile_offset(const evaluation *e, const cpu_access *access,
                             const tile_place *place) {
    ptrdiff_t offset = access->offset;
    for (int32_t axis = 0; axis < e->space.rank; axis++)
        offset += (ptrdiff_t)place->start[axis] * access->strides[axis];
    return offset;
}

static void load_tile(const evaluation *e, const planned_term *planned, const char *tensor,
                      const tile_place *place, size_t rows, size_t columns, float *slot) {
    const ptrdiff_t *strides = &planned->term.access.strides[e->space.rank - 2];
    ptrdiff_t size = (ptrdiff_t)ferry_type_bits(planned->type) / 8;
    tensor += tile_offset(e, &planned->term.access, place) * size;
    if (planned->type == FERRY_FLOAT32) {
        cpu_plane plane = {rows, columns,           sizeof(float),    (ptrdiff_t)columns * size,
                           size, strides[0] * size, strides[1] * size};
        e->copier->move(&plane, (char *)slot, tensor);
        return;
    }
    if (strides[0] == strides[1] * (ptrdiff_t)columns)
        columns *= rows, rows = 1;
    for (size_t row = 0; row < rows; row++)
        e->kernels->to_floats(planned->type, slot + row * columns,
                              tensor + (ptrdiff_t)row * strides[0] * size, strides[1], columns);
}

/* Makes one long row of the tile if every operand's rows follow each other evenly. */
static void flatten(cpu_tile *tile, int32_t arity) {
    ptrdiff_t columns = (ptrdiff_t)tile->columns;
    bool even = tile->out_stride == columns;
    for (int32_t i = 0; i < arity; i++) {
        const cpu_operand *in = &tile->in[i];
        even &= columns == 1 ? in->row_stride == 0 || in->row_stride == 1
                             : in->row_stride == columns * (ptrdiff_t)in->step;
    }
    if (!even)
        return;
    for (int32_t i = 0; i < arity; i++)
        tile->in[i].step = tile->in[i].row_stride != 0;
    tile->columns *= tile->rows;
    tile->rows = 1;
}

static void compute_term(const evaluation *e, const cpu_term *term, const cpu_operand *values,
                         const tile_place *place, float *out, ptrdiff_t out_stride) {
    bool takes_rows = term->function >= CPU_SOFTMAX;
    cpu_tile tile = {place->rows,
                     term->per_row && !takes_rows ? 1 : place->columns,
                     out,
                     out_stride,
                     .alpha = term->alpha,
                     .bounds = term->bounds};
    for (int32_t i = 0; i < term->arity; i++)
        tile.in[i] = values[term->operands[i]];
    if (!takes_rows && tile.rows > 1)
        flatten(&tile, term->arity);
    e->kernels->functions[term->function](&tile);
}

static void evaluate_tile(const evaluation *e, const ferry_call *call, const tile_place *place,
                          float *scratch, bool first) {
    cpu_operand values[CPU_MAX_TERMS];
    int32_t row_axis = e->space.rank - 2;
    ptrdiff_t out_offset = tile_offset(e, &e->output_access, place);
    ptrdiff_t out_stride = e->output_access.strides[row_axis];
    void *output = ferry_call_data(call, e->output);
    for (int32_t i = 0; i < e->count; i++) {
        const planned_term *planned = &e->terms[i];
        const cpu_term *term = &planned->term;
        const void *tensor = ferry_call_data(call, term->tensor);
        if (planned->source == IN_PLACE) {
            values[i] = (cpu_operand){(const float *)tensor + tile_offset(e, &term->access, place),
                                      term->access.strides[row_axis], !term->per_row};
            continue;
        }
        if (planned->slot < 0) {
            compute_term(e, term, values, place, (float *)output + out_offset, out_stride);
            return;
        }
        float *slot = scratch + (size_t)planned->slot * slot_floats(e);
        size_t columns = term->per_row ? 1 : place->columns;
        values[i] = (cpu_operand){slot, (ptrdiff_t)columns, !term->per_row};
        if (planned->source == COMPUTED)
            compute_term(e, term, values, place, slot, (ptrdiff_t)columns);
        else if (planned->source == LOADED)
            load_tile(e, planned, tensor, place, place->rows, columns, slot);
        else if (first)
            load_tile(e, planned, tensor, place, e->tile_rows, columns, slot);
    }
    /* Only a result of truth values has a slot. */
    const float *result = scratch + (size_t)e->terms[e->count - 1].slot * slot_floats(e);
    for (size_t row = 0; row < place->rows; row++)
        e->kernels->to_truths((uint8_t *)output + out_offset + (ptrdiff_t)row * out_stride,
                              result + row * place->columns, place->columns);
}

static void evaluate_tiles(void *user, size_t begin, size_t end, int32_t worker) {
    const cpu_job *job = user;
    const evaluation *e = job->state;
    size_t floats = (size_t)e->slot_count * slot_floats(e);
    float *scratch = cpu_worker_scratch(job->call, floats, worker);
    int32_t rows = e->space.rank - 2, columns = rows + 1;
    tile_place place = {0};
    if (begin > 0)
        seek_tile(e, begin, &place);
    for (size_t index = begin; index < end; index++, next_tile(e, &place)) {
        place.rows = cpu_min(e->tile_rows, e->space.dims[rows] - place.start[rows]);
        place.columns = cpu_min(e->tile_columns, e->space.dims[columns] - place.start[columns]);
        evaluate_tile(e, job->call, &place, scratch, index == begin);
    }
}

static ferry_status run_expression(void *state, const ferry_call *call) {
    const evaluation *e = state;
    return cpu_run_job(e, call, e->tile_count, e->cost, evaluate_tiles);
}

/* ---- Planning ---- */

static void move_stride(cpu_access *access, int32_t from, int32_t to) {
    ptrdiff_t stride = access->strides[from];
    for (int32_t step = from < to ? 1 : -1; from != to; from += step)
        access->strides[from] = access->strides[from + step];
    access->strides[to] = stride;
}

static void move_axis(evaluation *e, int32_t from, int32_t to) {
    move_stride(&e->output_access, from, to);
    for (int32_t i = 0; i < e->count; i++)
        move_stride(&e->terms[i].term.access, from, to);
    size_t length = e->space.dims[from];
    for (int32_t step = from < to ? 1 : -1; from != to; from += step)
        e->space.dims[from] = e->space.dims[from + step];
    e->space.dims[to] = length;
}

static bool is_gathered(const evaluation *e, const cpu_term *term) {
    int32_t last = e->space.rank - 1;
    return term->tensor >= 0 && !term->per_row && e->space.dims[last] > 1 &&
           term->access.strides[last] != 1;
}

/* Rows run along a transposed tensor's memory if there is one, and else along a long axis. */
static void choose_row_axis(evaluation *e) {
    enum { FEW_ROWS = 8 };
    if (e->space.rank == 1) {
        e->space.dims[e->space.rank++] = 1;
        move_axis(e, 1, 0);
    }
    int32_t rows = e->space.rank - 2, chosen = rows;
    for (int32_t axis = rows - 1; axis >= 0 && e->space.dims[chosen] < FEW_ROWS; axis--)
        if (e->space.dims[axis] > e->space.dims[chosen])
            chosen = axis;
    for (int32_t i = 0; i < e->count; i++)
        for (int32_t axis = 0; axis <= rows && is_gathered(e, &e->terms[i].term); axis++)
            if (e->terms[i].term.access.strides[axis] == 1)
                chosen = axis;
    move_axis(e, chosen, rows);
}

static size_t term_cost(const cpu_term *term) {
#define COST(name, arity, cost, formula) [CPU_##name] = (cost),
    static const uint8_t costs[] = {CPU_ELEMENT_FUNCTIONS(COST) CPU_ROW_FUNCTIONS(COST)};
    bool is_free = term->tensor >= 0 || (term->per_row && term->function < CPU_SOFTMAX);
    return is_free ? 0 : costs[term->function];
}

static void choose_tile(evaluation *e) {
    enum { TILE_FLOATS = 2048, ROW_MULTIPLE = 16 };
    size_t rows = e->space.dims[e->space.rank - 2], columns = e->space.dims[e->space.rank - 1];
    bool whole_rows = false, gathers = false;
    int32_t passes = 0;
    for (int32_t i = 0; i < e->count; i++) {
        const cpu_term *term = &e->terms[i].term;
        whole_rows |= term->tensor < 0 && term->function >= CPU_SOFTMAX;
        gathers |= is_gathered(e, term);
        passes += term->tensor < 0 || e->terms[i].type != FERRY_FLOAT32;
        e->cost += term_cost(term);
    }
    /* A single pass keeps nothing in the cache, and needs tiles only for sharing them out. */
    size_t floats = passes == 1 && !gathers && !whole_rows ? 2 * TILE_FLOATS : TILE_FLOATS;
    size_t widest = gathers && rows > 1 ? floats / ROW_MULTIPLE : floats;
    e->tile_columns = whole_rows ? columns : cpu_min(columns, widest);
    e->tile_rows = cpu_max(floats / e->tile_columns, 1);
    if (e->tile_rows > ROW_MULTIPLE)
        e->tile_rows -= e->tile_rows % ROW_MULTIPLE;
    e->tile_rows = cpu_min(e->tile_rows, rows);
    e->tile_count = cpu_space_points(&e->space) / (rows * columns) *
                    cpu_divide_up(rows, e->tile_rows) * cpu_divide_up(columns, e->tile_columns);
    e->cost *= e->tile_rows * e->tile_columns;
}

/* A short vector that every row meets is repeated to fill a tile, which can then be flattened. */
static bool is_worth_hoisting(const evaluation *e, const cpu_term *term) {
    enum { SHORT_ROW = 64 };
    int32_t last = e->space.rank - 1;
    bool worth = !term->per_row && e->space.dims[last] < SHORT_ROW && e->tile_count > 2;
    for (int32_t axis = 0; axis < last; axis++)
        worth &= term->access.strides[axis] == 0 || e->space.dims[axis] == 1;
    return worth;
}

static term_source choose_source(const evaluation *e, const planned_term *planned) {
    if (planned->term.tensor < 0)
        return COMPUTED;
    if (is_worth_hoisting(e, &planned->term))
        return HOISTED;
    return planned->type != FERRY_FLOAT32 || is_gathered(e, &planned->term) ? LOADED : IN_PLACE;
}

static void assign_slots(evaluation *e, bool result_needs_slot) {
    int32_t last_use[CPU_MAX_TERMS] = {0}, busy_until[CPU_MAX_TERMS] = {0};
    for (int32_t i = 0; i < e->count; i++)
        for (int32_t j = 0; j < e->terms[i].term.arity; j++)
            last_use[e->terms[i].term.operands[j]] = i;
    for (int32_t i = 0; i < e->count; i++) {
        planned_term *planned = &e->terms[i];
        planned->source = choose_source(e, planned);
        planned->slot = -1;
        if (planned->source == IN_PLACE || (i == e->count - 1 && !result_needs_slot))
            continue;
        int32_t slot = planned->source == HOISTED ? e->slot_count : 0;
        while (slot < e->slot_count && busy_until[slot] >= i)
            slot++;
        e->slot_count += slot == e->slot_count;
        busy_until[slot] = planned->source == HOISTED ? e->count : last_use[i];
        planned->slot = slot;
    }
}

/* Lists the tensors that are read, starting with those that the result may overwrite. Any of its
 * size might be an alias of another, so then all of those must be read in step with it. */
static void list_reads(const cpu_lowering *lowering, const cpu_expression *expression,
                       int32_t *reads, ferry_step *step) {
    const ferry_tensor *output = cpu_output(lowering, 0);
    cpu_access dense = cpu_dense_access(&expression->space);
    bool in_step = true;
    for (int32_t i = 0; i < expression->count; i++) {
        const cpu_term *term = &expression->terms[i];
        const ferry_tensor *tensor = cpu_tensor(lowering, term->tensor);
        if (!tensor)
            continue;
        int32_t place = step->read_count++;
        if (!tensor->data && ferry_tensor_bytes(tensor) == ferry_tensor_bytes(output)) {
            in_step &= tensor->type == output->type &&
                       cpu_access_equal(&expression->space, &term->access, &dense);
            reads[place] = reads[step->reusable_reads];
            place = step->reusable_reads++;
        }
        reads[place] = term->tensor;
    }
    step->reusable_reads *= in_step;
}

static const char *kernel_name(const cpu_expression *expression) {
    const char *name = "elementwise";
    for (int32_t i = 0; i < expression->count; i++) {
        cpu_function function = expression->terms[i].function;
        if (function == CPU_SOFTMAX || function == CPU_LOG_SOFTMAX)
            return "softmax";
        if (function >= CPU_STANDARDIZE)
            name = "normalize_rows";
    }
    return name;
}

ferry_status cpu_add_expression(cpu_lowering *lowering, cpu_expression *expression) {
    const cpu_term *result = &expression->terms[expression->count - 1];
    if (result->tensor >= 0 || result->per_row) {
        expression->terms[expression->count] = (cpu_term){
            FERRY_NO_TENSOR, .function = CPU_COPY, .arity = 1, .operands = {expression->count - 1}};
        expression->count++;
    }
    evaluation *e =
        cpu_allocate(lowering, sizeof *e + (size_t)expression->count * sizeof *e->terms);
    if (!e)
        return cpu_no_memory(lowering);
    *e = (evaluation){.kernels = lowering->context->kernels->f32.tile,
                      .copier = lowering->context->kernels->copy,
                      .space = expression->space,
                      .output = lowering->op->outputs[0],
                      .count = expression->count,
                      .output_access = cpu_dense_access(&expression->space)};
    for (int32_t i = 0; i < e->count; i++) {
        const ferry_tensor *tensor = cpu_tensor(lowering, expression->terms[i].tensor);
        e->terms[i].term = expression->terms[i];
        e->terms[i].type = tensor ? tensor->type : FERRY_FLOAT32;
    }
    choose_row_axis(e);
    choose_tile(e);
    assign_slots(e, cpu_output(lowering, 0)->type == FERRY_BOOL);
    int32_t reads[CPU_MAX_TERMS] = {0};
    ferry_step step = {.kernel = kernel_name(expression),
                       .reads = reads,
                       .writes = &e->output,
                       .write_count = 1,
                       .scratch_bytes =
                           cpu_scratch_bytes(lowering, (size_t)e->slot_count * slot_floats(e)),
                       .state = e,
                       .run = run_expression};
    list_reads(lowering, expression, reads, &step);
    return cpu_add_step(lowering, step);
}
