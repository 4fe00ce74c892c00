/* A digest of large constants' values, for which an unchanged file is read only once. */
#ifndef FERRY_COMPILE_CONTENTS_H
#define FERRY_COMPILE_CONTENTS_H

#include "base/digest.h"
#include "compile/passes.h"

/* The result depends on the bytes alone, wherever they lie. */
ferry_status contents_digest(compilation *self, const file_piece *pieces, int32_t count,
                             digest *result);

#endif
