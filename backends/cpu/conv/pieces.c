#include "cpu/conv/pieces.h"

#include <math.h>
#include <stdatomic.h>

enum { MOST_CUTS = 8, MOST_PIECES = 64 };

typedef struct job {
    const void *state;
    const ferry_call *call;
    cpu_piece_task *task;
    size_t count, cuts;
    atomic_uint_least64_t taken; /* a bit for each piece */
} job;

/* One worker's way through a job. */
struct cpu_pieces {
    job *job;
    size_t first, tried;
};

size_t cpu_cuts_for(const cpu_context *context, size_t workers, double multiplications) {
    /* Some tens of microseconds, beside which taking a piece costs nothing. */
    double piece = 65536.0 * (double)context->kernels->products[CPU_F32].gemm->lanes;
    size_t most = workers > 1 ? cpu_min(MOST_CUTS, MOST_PIECES / workers) : 1;
    return (size_t)fmax(1, fmin((double)most, multiplications / (double)workers / piece));
}

bool cpu_take_piece(cpu_pieces *pieces, size_t *piece) {
    job *j = pieces->job;
    if (j->cuts == 1) {
        *piece = pieces->first;
        return pieces->tried++ == 0;
    }
    while (pieces->tried < j->count) {
        size_t turn = pieces->tried++;
        *piece = turn < j->cuts ? pieces->first + turn
                                : (pieces->first + j->count + j->cuts - 1 - turn) % j->count;
        uint64_t bit = UINT64_C(1) << *piece;
        if (!(atomic_load_explicit(&j->taken, memory_order_relaxed) & bit) &&
            !(atomic_fetch_or_explicit(&j->taken, bit, memory_order_relaxed) & bit))
            return true;
    }
    return false;
}

static void work(void *user, size_t begin, size_t end, int32_t worker) {
    job *j = user;
    for (size_t share = begin; share < end; share++)
        j->task(j->state, j->call, &(cpu_pieces){j, share * j->cuts}, (size_t)worker);
}

ferry_status cpu_run_pieces(const void *state, const ferry_call *call, size_t workers, size_t count,
                            cpu_piece_task *task) {
    job j = {state, call, task, count, count == workers ? 1 : count / workers};
    if (workers == 1)
        work(&j, 0, 1, 0);
    else
        call->host->parallel_for(call->host, workers, 1, work, &j);
    return FERRY_OK;
}
