/* Seeded random numbers, the same on every machine. */
#pragma once

#include <math.h>
#include <stdlib.h>

struct chance {
    unsigned short state[3];
};

/* From 0 up to 1. */
static inline double chance_even(struct chance *chance)
{
    return erand48(chance->state);
}

/* From 0 up to the bound. */
static inline unsigned chance_below(struct chance *chance, unsigned bound)
{
    return (unsigned)(chance_even(chance) * bound);
}

static inline double chance_normal(struct chance *chance)
{
    double radius = sqrt(-2 * log(1 - chance_even(chance)));
    return radius * cos(2 * M_PI * chance_even(chance));
}
