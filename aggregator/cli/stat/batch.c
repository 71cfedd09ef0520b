/* The output of -1 and of -f help. */
#include "aggregator/cli/stat/print.h"

#include <inttypes.h>
#include <stdio.h>

#include "aggregator/cli/stat/sampler.h"
#include "common/base/memory.h"
#include "common/base/text.h"

static void print_field(const struct stat_options *options, const Wire__Answer *answer,
                        const struct counts *counts, const char *field)
{
    SCOPED(scoped_free) char *name = text_printable(field, REPERTOIRE_ASCII);
    uint64_t count = counts_sum(counts, options->choice, field);
    const struct statistics *statistics = options->providers.statistics;
    bool is_statistic = statistics_has(statistics, field);
    if (options->lists_fields) {
        if (!field_is_child(field))
            printf("  %s\n", name);
    } else if (counts_overflowed(counts, options->choice, field) ||
               (is_statistic && counts->lacks_statistics)) {
        printf("%-42s%10s%10s\n", name, UNKNOWN_COUNT, UNKNOWN_COUNT);
    } else if (is_statistic) {
        int64_t change = (int64_t)count;
        int64_t rate = (int64_t)rate_of(llabs(change), (int64_t)statistics->duration_ns);
        printf("%-42s %9" PRId64 " %9" PRId64 "\n", name, change, change < 0 ? -rate : rate);
    } else {
        printf("%-42s %9" PRIu64 " %9" PRIu64 "\n", name, count,
               rate_of(count, answer->end_ns - answer->start_ns));
    }
}

bool batch_print(const struct stat_options *options, const Wire__Answer *answer,
                 struct error *error)
{
    SCOPED(scoped_free) char *gaps = sample_gaps(answer);
    if (gaps && !options->lists_fields)
        return FAIL(error,
                    "the counts are incomplete: %s. `kvmfleet report --event tracepoint` shows "
                    "what is known",
                    gaps);
    SCOPED(counts_clear) struct counts counts = {0};
    counts_add(&counts, answer, options->providers, options->choice);
    counts_add_statistics(&counts, options->providers.statistics, options->choice,
                          FALLS_WRAP_AROUND, 1);
    if (!stat_check_choice(options, &counts, error))
        return false;
    SCOPED(scoped_array) const char **fields = fields_to_print(&counts, options->filter, error);
    array_each(field, fields)
        print_field(options, answer, &counts, *field);
    return fields;
}
