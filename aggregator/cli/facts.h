/* The facts of a host, as `host` and --header show them. */
#pragma once

#include "aggregator/query/column.h"

struct fact {
    const char *name; /* that of its field in Wire__Host */
    enum unit unit;
};

/* Ends with a row of zeros. */
extern const struct fact fact_table[];

struct value fact_value(const struct fact *fact, const Wire__Host *host);
