#include "builtin/custom/list.h"

const ferry_custom_operator *const builtin_custom_operators[] = {NULL};
