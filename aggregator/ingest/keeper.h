/* Rolls the archive up and trims it, on a thread of its own. */
#pragma once

#include <uv.h>

#include "aggregator/store/store.h"

struct keeper;

/* The store must outlive the keeper. */
struct keeper *keeper_open(uv_loop_t *loop, struct store *store, struct error *error);
/* Waits for the step that is under way. The loop frees the keeper. */
void keeper_close(struct keeper *keeper);

uint64_t keeper_total_failures(const struct keeper *keeper);
