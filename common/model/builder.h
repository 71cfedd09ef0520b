/* Collects one interval after another. Every way of capturing ends here. */
#pragma once

#include "common/model/columns.h"

struct builder;

struct builder *builder_new(void);
void builder_free(struct builder *builder);

/* Each returns an index for this interval's row keys. The first mention is copied. */
uint32_t builder_guest(struct builder *builder, const Wire__Guest *guest);
uint32_t builder_key(struct builder *builder, const char *text);
/* Replaces the copy of a guest, if it was mentioned in this interval. */
void builder_restate_guest(struct builder *builder, const Wire__Guest *guest);

/* The row's measure so far, to add to. It is valid until the next call. A row that stays empty is
 * dropped, unless it is a tracepoint's without a guest: that says "watched, and did not fire". */
struct measure *builder_row(struct builder *builder, struct row_key key);
/* Adds to a row without looking it up, which is quicker where most keys come once. */
void builder_add_row(struct builder *builder, const struct row_key *key,
                     const struct measure *measure);
/* Says that some of the event cannot be measured for the guest, and for how long none of it was.
 * The reason is NULL where that passes by itself, as in a guest's first interval. */
void builder_unmeasured(struct builder *builder, uint32_t guest, enum event event,
                        const char *reason, uint64_t wholly_ns);
/* Notes that a vCPU existed, whether or not it has rows. */
void builder_vcpu(struct builder *builder, uint32_t guest, uint32_t vcpu);
void builder_gauge(struct builder *builder, struct gauge gauge);
/* Gaps of one kind add up. A count of zero declares nothing. */
void builder_gap(struct builder *builder, Wire__Gap__Kind kind, uint64_t count);

/* Adds the guests, keys, gaps and unpacked contents of an interval that is no rollup. */
void builder_add_interval(struct builder *builder, const struct interval *interval,
                          const struct contents *contents);

/* This interval gets one histogram a guest in place of one a vCPU, which is how they are shipped.
 */
void builder_share_histograms(struct builder *builder);
/* Leaves out of this interval the rows of all events that these probe sets count. */
void builder_drop(struct builder *builder, uint32_t probes);

/* Sets the guests, keys, gaps and columns of `interval`; the caller sets the rest. They are valid
 * until the next builder_finish(), and the builder starts on the next interval. Rows and keys past
 * the format's limits are declared as a gap. */
void builder_finish(struct builder *builder, struct interval *interval);
/* The same, with contents in place of columns. Those are valid until builder_release(). */
void builder_finish_unpacked(struct builder *builder, struct interval *interval);
void builder_release(struct builder *builder);
