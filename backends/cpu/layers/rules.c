#include "cpu/cpu.h"

const cpu_rule cpu_layer_rules[] = {
    {0},
};
