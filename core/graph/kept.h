/* Which operators this build runs. cmake/Operators.cmake defines it for one that is cut down. */
#ifndef FERRY_GRAPH_KEPT_H
#define FERRY_GRAPH_KEPT_H

#ifdef FERRY_KEEPS
#define FERRY_IS_CUT_DOWN 1
#else
#define FERRY_IS_CUT_DOWN 0
#define FERRY_KEEPS(type) 1
#endif

#define CUT_DOWN_ADVICE                                                                            \
    "This build of Ferry is cut down to FERRY_OPERATORS; add what it lacks there"

#endif
