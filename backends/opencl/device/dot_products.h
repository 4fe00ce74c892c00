/* Which instructions a device has for the dot product of four bytes. */
#ifndef FERRY_OPENCL_DEVICE_DOT_PRODUCTS_H
#define FERRY_OPENCL_DEVICE_DOT_PRODUCTS_H

#include "opencl/device/device.h"

/* Writes the options that tell integer_product. Its own macros for the extensions would not do,
 * since a compiler may define all that it knows. */
void define_dot_products(const device *self, char *defines, size_t room);

#endif
