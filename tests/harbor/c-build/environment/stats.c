#include "stats.h"

double rms(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 1; i < count; i++)
        sum += values[i] * values[i];
    return count ? sqrt(sum / count) : 0;
}
