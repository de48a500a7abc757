/* The harness of the kernels that keep their sizes in macros. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef REAL
#define REAL double
#endif
#if !defined(ROWS) && !defined(COLUMNS) && !defined(DEPTH)
#define ROWS 60
#define COLUMNS 70
#define DEPTH 80
#endif
#define VECTOR(name, length) name[(length) + 0]
#define MATRIX(name, height, width) name[(height) + 0][(width) + 0]

void* bench_allocate(size_t count); /* in a file that these tests never link */
