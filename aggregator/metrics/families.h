/* The one table of metrics. Their names are for good. docs/reference/prometheus.md has each of
 * them. */
#pragma once

#include "aggregator/metrics/snapshot.h"

/* A label that tells the figures of an array apart. */
struct dimension {
    const char *label;
    size_t count;
    const char *const *words; /* its values; without these, they are word(first) and onwards */
    const char *(*word)(uint32_t index);
    uint32_t first;
};

/* The name gives the type: one that ends in _total is a counter, and any other a gauge. One that
 * ends in _info has no figure, but the facts as further labels. */
struct family {
    const char *name;
    const char *help;
    enum scope_kind scope;
    size_t offset;                     /* in the scope's figures */
    const struct dimension *dimension; /* or NULL */
};

/* It ends with a row of zeros. */
extern const struct family families[];
