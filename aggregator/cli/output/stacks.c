#include "aggregator/cli/output/stacks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/samples/chain.h"

/* A bare number would not say what it is. */
static char *grouping_frame(const struct column *column, const Wire__Row *row)
{
    SCOPED(scoped_free) char *text = cell_text(column, row);
    char *frame =
        column_is_text(column) ? text_copy(text) : text_format("%s %s", column->name, text);
    for (char *separator = frame; (separator = strpbrk(separator, CHAIN_SEPARATOR));)
        *separator = ':';
    return frame;
}

char **stacks_frames(const struct listing *listing, const Wire__Row *row)
{
    char **frames = NULL;
    repeated_each(name, listing->selection, by) {
        const struct column *known = column_named(name);
        struct column column = known ? *known : column_of_label(name);
        if (known != column_named("key"))
            arrput(frames, grouping_frame(&column, row));
    }
    SCOPED(text_free_all) char **parts = text_split(row->key ?: "", CHAIN_SEPARATOR);
    array_each(part, parts)
        arrput(frames, text_printable(*part, text_locale_repertoire()));
    if (!frames)
        arrput(frames, text_copy("-"));
    return frames;
}

void stacks_print_folded(const struct listing *listing)
{
    bool is_timed = event_kinds[listing->selection->event].timed_by;
    repeated_each(row, listing->table, rows) {
        uint64_t weight = is_timed ? row->has_time_ns * row->time_ns : row->has_count * row->count;
        if (!weight || row->parent)
            continue;
        SCOPED(text_free_all) char **frames = stacks_frames(listing, row);
        array_each(frame, frames)
            printf("%s%s", frame == frames ? "" : CHAIN_SEPARATOR, *frame);
        printf(" %" PRIu64 "\n", weight);
    }
}
