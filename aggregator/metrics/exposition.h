/* Writes a snapshot in Prometheus's text format, piece by piece, so that the text of a large fleet
 * is never in memory at once. It does no I/O. */
#pragma once

#include "aggregator/metrics/snapshot.h"

struct exposition;

/* Takes the snapshot over. */
struct exposition *exposition_new(struct snapshot snapshot, bool gzip);
void exposition_free(struct exposition *exposition);

/* Returns how many bytes it wrote, which is zero only at the end. */
size_t exposition_read(struct exposition *exposition, uint8_t *output, size_t room);
