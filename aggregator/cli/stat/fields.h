/* The choice of fields by a regular expression, which must match at the start of a name. */
#pragma once

#include "aggregator/cli/stat/counts.h"

struct field_filter;

/* An empty pattern lets everything through. A bad one is a wrong call. */
struct field_filter *field_filter_new(const char *pattern, struct error *error);
void field_filter_free(struct field_filter *filter);
const char *field_filter_pattern(const struct field_filter *filter);

/* Of the first `limit` fields, those that match and their parents, in alphabetical order. The
 * caller frees the growable array, which borrows the names. */
const char **fields_choose(const struct counts *counts, uint32_t limit,
                           const struct field_filter *filter);
/* The fields of batch and log output. Fails if there are none. */
const char **fields_to_print(const struct counts *counts, const struct field_filter *filter,
                             struct error *error);

bool field_is_child(const char *field);
