/* The discrete Fourier transform, in double precision. */
#ifndef FERRY_REFERENCE_FOURIER_H
#define FERRY_REFERENCE_FOURIER_H

#include <stddef.h>

typedef struct complex_number {
    double real, imaginary;
} complex_number;

/* A length is a power of two. Fills `length / 2` roots of unity. */
void fourier_roots(complex_number *roots, size_t length);
/* Transforms a line in place, with the roots for its length. */
void fourier_transform(complex_number *line, const complex_number *roots, size_t length);

#endif
