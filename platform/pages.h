/* Hints about mapped memory, which a system may lack or ignore. */
#ifndef FERRY_PLATFORM_PAGES_H
#define FERRY_PLATFORM_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

/* A flag of mmap() for pages that will all be touched at once. */
#ifdef MAP_POPULATE
#define PLATFORM_MAP_POPULATE MAP_POPULATE
#else
#define PLATFORM_MAP_POPULATE 0
#endif

static inline void platform_advise_huge_pages(void *pages, size_t bytes, bool wanted) {
#ifdef MADV_HUGEPAGE
    madvise(pages, bytes, wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#else
    (void)pages, (void)bytes, (void)wanted;
#endif
}

#endif
