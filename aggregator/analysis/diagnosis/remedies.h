/* What to change. A remedy is given only where the host's facts and the guest's setup leave room
 * for it. docs/explain.md cites the documentation for each. */
#pragma once

#include "aggregator/analysis/diagnosis/rules.h"

struct advice {
    const char *name;
    char *text;
    const char *risk;
};

/* Returns a growable array, for advice_free(). `subject` is a host's or guest's row with facts. */
struct advice *remedies_advise(const struct rule *rule, const Wire__Row *subject);
void advice_free(struct advice *advice);
