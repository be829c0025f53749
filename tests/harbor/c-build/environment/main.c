#include <stdio.h>

#include "stats.h"

int main(void) {
    double values[1024];
    size_t count = 0;
    while (count < 1024 && scanf("%lf", &values[count]) == 1)
        count++;
    printf("%.3f\n", rms(values, count));
}
