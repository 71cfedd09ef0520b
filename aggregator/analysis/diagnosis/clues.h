/* The keys that make up most of a symptom's figure. */
#pragma once

#include "aggregator/analysis/diagnosis/reading.h"

/* `steps` is a growable array, and `extent` what their amounts are divided by. Returns a growable
 * array with the largest few, for clues_free(). Accesses come before the exits that they cause.
 * Their texts are untrusted. One that is doubtful may have another cause than the rule's. */
Wire__Clue *clues_gather(const struct meter *meter, const int *steps, double extent);
void clues_free(Wire__Clue *clues);
