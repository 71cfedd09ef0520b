#include "aggregator/ingest/interval_check.h"

#include <inttypes.h>
#include <string.h>

#include "common/model/message.h"
#include "common/model/soundness.h"

/* Work is counted in bytes unpacked. */
enum { WORK_OF_STORED_BYTE = 8, KEY_OVERHEAD_BYTES = 32 };

static size_t gaps_bytes(const struct interval *interval)
{
    size_t bytes = 0;
    for (size_t index = 0; index < interval->gap_count; index++)
        bytes += message_footprint(interval->gaps[index]);
    return bytes;
}

/* The stream's reader has passed the interval as it was sent. It is stored with another name for
 * its host, and without the unknown fields that may have raised its record's budget of memory. */
static bool check_stored_form(const struct interval *interval, const struct checked_cast *checked,
                              struct error *error)
{
    if (interval->host->is_redacted)
        return FAIL(error, "it holds only some of its host's guests; export it with --whole-host");
    return (interval_has_cast(interval, checked->cast) ||
            soundness_check_host(interval->host, error)) &&
           (gaps_bytes(interval) <= LIMIT_FACTS_BYTES ||
            FAIL(error, "its gaps take more than the limit of %d bytes", LIMIT_FACTS_BYTES));
}

/* Every block repeats its names. Both functions stop counting past the limit. */
static size_t cast_bytes(const struct interval *interval)
{
    size_t bytes = message_footprint(interval->host);
    for (size_t index = 0; index < interval->guest_count && bytes <= LIMIT_STORED_BYTES; index++)
        bytes += message_footprint(interval->guests[index]);
    return bytes;
}

static size_t stored_bytes(const struct interval *interval, size_t bytes)
{
    bytes += interval->columns.size + interval->rolled.summary.size + interval->rolled.detail.size +
             gaps_bytes(interval);
    for (size_t index = 0; index < interval->key_count && bytes <= LIMIT_STORED_BYTES; index++)
        bytes += KEY_OVERHEAD_BYTES + strlen(interval->keys[index]);
    return bytes;
}

const struct contents *interval_check(const struct interval *interval, struct columns *columns,
                                      struct checked_cast *checked, uint64_t *work_bytes,
                                      struct error *error)
{
    size_t of_cast =
        interval_has_cast(interval, checked->cast) ? checked->bytes : cast_bytes(interval);
    size_t bytes = stored_bytes(interval, of_cast);
    *work_bytes += INTERVAL_WORK_BYTES + WORK_OF_STORED_BYTE * bytes;
    if (bytes > LIMIT_STORED_BYTES) {
        error_set(error, "interval %" PRIu64 " is over the limit of %d MiB with its names",
                  interval->sequence, LIMIT_STORED_BYTES >> 20);
        return NULL;
    }
    if (!check_stored_form(interval, checked, error)) {
        error_add_context(error, "interval %" PRIu64 " cannot be stored", interval->sequence);
        return NULL;
    }
    *checked = (struct checked_cast){interval->cast, of_cast};
    const struct contents *contents = columns_unpack(columns, interval, error);
    *work_bytes += columns_unpacked_bytes(columns);
    if (!contents)
        error_add_context(error, "interval %" PRIu64 " is malformed", interval->sequence);
    return contents;
}
