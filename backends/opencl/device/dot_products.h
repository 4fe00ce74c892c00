/* Which instructions a device has for the dot product of four bytes. */
#ifndef FERRY_OPENCL_DEVICE_DOT_PRODUCTS_H
#define FERRY_OPENCL_DEVICE_DOT_PRODUCTS_H

#include "opencl/device/device.h"

/* Sets self->dot_defines. A kernel's own macros for the extensions would not do, since a compiler
 * may define all that it knows. */
void find_dot_products(device *self);

#endif
