#include <stddef.h>

double rms(const double *values, size_t count);
