/* Copies of a case that differ from it in one thing, which a cache must notice. */
#ifndef FERRY_CLI_CONFORM_RELATIVES_H
#define FERRY_CLI_CONFORM_RELATIVES_H

#include "conform/case.h"

/* Replaces the case's model. False, with the model destroyed, if it has no such relative. */
bool make_relative(test_case *made, variant kind);

#endif
