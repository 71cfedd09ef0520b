/* Answers as JSON. */
#include <math.h>

#include "aggregator/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"

static json_t *of_moment(bool is_known, int64_t time_ns)
{
    return value_json(UNIT_MOMENT,
                      (struct value){is_known ? VALUE_INTEGER : VALUE_NULL, .integer = time_ns});
}

json_t *output_json_labels(Wire__Label *const *labels, size_t count)
{
    json_t *object = json_object();
    for (size_t index = 0; index < count; index++) {
        SCOPED(scoped_free) char *name = text_utf8(labels[index]->name, SIZE_MAX);
        json_object_set_new(object, name, text_json(labels[index]->value));
    }
    return object;
}

/* It takes NULL, since a message begins with its base. */
static json_t *of_facts(const void *facts)
{
    SCOPED(line_clear) struct line line = {0};
    if (facts)
        facts_add(&line, facts);
    return facts ? fields_json(line.fields) : json_null();
}

json_t *output_json_facts(const Wire__Host *facts)
{
    json_t *object = of_facts(facts);
    json_object_set_new(object, "labels", output_json_labels(facts->labels, facts->n_labels));
    return object;
}

json_t *output_json_rows(const struct listing *listing)
{
    SCOPED(sheet_clear) struct sheet sheet = listing_sheet(listing, FORMAT_JSON);
    json_t *rows = sheet_json(&sheet);
    for (size_t index = 0; index < listing->table->n_rows; index++) {
        const Wire__Row *row = listing->table->rows[index];
        json_t *object = json_array_get(rows, index);
        if (listing->selection->facts)
            json_object_set_new(object, "labels", output_json_labels(row->labels, row->n_labels));
        if (listing->selection->facts && row->guest)
            json_object_update_new(object, json_pack("{so so}", "setup", of_facts(row->setup),
                                                     "tuning", of_facts(row->tuning)));
    }
    return rows;
}

static json_t *of_gaps(const Wire__Table *table)
{
    json_t *gaps = json_array();
    repeated_each(gap, table, gaps) {
        struct value count = {gap->has_count ? VALUE_INTEGER : VALUE_NULL, NULL, gap->count,
                              (double)gap->count};
        json_array_append_new(
            gaps, json_pack("{so so so so so}", "host", text_json(gap->host), "kind",
                            text_json(gap->kind), "start", of_moment(true, gap->start_ns), "end",
                            of_moment(true, gap->end_ns), "count", value_json(UNIT_COUNT, count)));
    }
    return gaps;
}

static json_t *of_coverage(const Wire__Table *table)
{
    json_t *object =
        json_pack("{so? so}", "coverage", table->has_coverage ? json_real(table->coverage) : NULL,
                  "gaps", of_gaps(table));
    if (table->percentiles_lack)
        json_object_set_new(object, "percentiles_lack", text_json(table->percentiles_lack));
    if (table->gap_count > table->n_gaps)
        json_object_set_new(object, "gaps_omitted",
                            json_integer((json_int_t)(table->gap_count - table->n_gaps)));
    return object;
}

json_t *output_json_table(const struct listing *listing)
{
    json_t *object = of_coverage(listing->table);
    json_object_set_new(object, "rows", output_json_rows(listing));
    return object;
}

/* Intervals are timed by a clock, so they are never exactly as long as they are meant to be. */
static json_t *of_resolution(uint64_t resolution_ns)
{
    double milliseconds = round((double)resolution_ns / NS_PER_MS);
    return resolution_ns ? json_real(fmax(milliseconds, 1) / 1000) : json_null();
}

json_t *output_json_window(const Wire__Answer *answer, const Wire__Table *table)
{
    json_t *object =
        json_pack("{so so so}", "start", of_moment(answer->has_start_ns, answer->start_ns), "end",
                  of_moment(answer->has_end_ns, answer->end_ns), "resolution",
                  of_resolution(answer->resolution_ns));
    if (answer->has_detail_resolution_ns || answer->has_detail_end_ns)
        json_object_set_new(
            object, "detail",
            json_pack("{so so}", "resolution", of_resolution(answer->detail_resolution_ns), "end",
                      of_moment(true, answer->has_detail_end_ns ? answer->detail_end_ns
                                                                : answer->end_ns)));
    json_object_update_new(object, of_coverage(table));
    return object;
}

json_t *output_json_answer(const Wire__Answer *answer, const struct listing *listing)
{
    json_t *object = output_json_window(answer, listing->table);
    json_object_set_new(object, "rows", output_json_rows(listing));
    return object;
}

void output_json(const Wire__Answer *answer, const Wire__Table *table, json_t *members)
{
    json_t *document = output_json_window(answer, table);
    json_object_update_new(document, members);
    json_print(document);
}
