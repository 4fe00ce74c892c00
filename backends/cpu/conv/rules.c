#include "cpu/cpu.h"

const cpu_rule cpu_conv_rules[] = {
    {0},
};
