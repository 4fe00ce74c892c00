#include "cpu/cpu.h"

const cpu_rule cpu_quant_rules[] = {
    {0},
};
