/* Workers' shares of a long layer, cut into pieces. Each worker takes its own in order, which keeps
 * it on the same data from run to run, and then the last ones of any worker that is behind: on a
 * small core, or one that it has to share. Results do not depend on who took a piece. */
#ifndef FERRY_CPU_CONV_PIECES_H
#define FERRY_CPU_CONV_PIECES_H

#include "cpu/gemm/gemm.h"

typedef struct cpu_pieces cpu_pieces;

/* Calls cpu_take_piece() until that says no. */
typedef void cpu_piece_task(const void *state, const ferry_call *call, cpu_pieces *pieces,
                            size_t worker);

/* Into how many pieces it pays to cut each share of so many multiplications in all. */
size_t cpu_cuts_for(const cpu_context *context, size_t workers, double multiplications);
/* `count` is `workers` times no more than cpu_cuts_for() gave. */
ferry_status cpu_run_pieces(const void *state, const ferry_call *call, size_t workers, size_t count,
                            cpu_piece_task *task);
bool cpu_take_piece(cpu_pieces *pieces, size_t *piece);

/* One of the pieces that `shares` even shares of [0, count) are each cut into, at multiples of
 * `unit` from the share's start. */
static inline cpu_range cpu_piece(size_t count, size_t shares, size_t cuts, size_t unit,
                                  size_t piece) {
    cpu_range share = cpu_share(count, 1, piece / cuts, shares);
    if (cuts == 1)
        return share;
    cpu_range cut = cpu_share(share.end - share.begin, unit, piece % cuts, cuts);
    return (cpu_range){share.begin + cut.begin, share.begin + cut.end};
}

#endif
