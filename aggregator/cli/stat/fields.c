/* The choice of fields by a regular expression, which must match at the start of a name. */
#include "aggregator/cli/stat/counts.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/base/text.h"

struct field_filter {
    char *pattern;
    pcre2_code *code;
    pcre2_match_data *match;
};

struct field_filter *field_filter_new(const char *pattern, struct error *error)
{
    int status;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_NEVER_UTF, &status, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(status, reason, sizeof reason);
        error_set_wrong_call(error, "'%s' is not a regular expression: %s", pattern,
                             (char *)reason);
        return NULL;
    }
    struct field_filter *filter = NEW(struct field_filter);
    *filter = (struct field_filter){text_copy(pattern), code, pcre2_match_data_create(1, NULL)};
    return filter;
}

void field_filter_free(struct field_filter *filter)
{
    if (!filter)
        return;
    pcre2_match_data_free(filter->match);
    pcre2_code_free(filter->code);
    free(filter->pattern);
    free(filter);
}

const char *field_filter_pattern(const struct field_filter *filter)
{
    return filter->pattern;
}

bool field_is_child(const char *field)
{
    return strchr(field, '(');
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char **fields_choose(const struct counts *counts, uint32_t limit,
                           const struct field_filter *filter)
{
    SCOPED(scoped_free) bool *is_chosen = memory_zeroed(limit + 1, sizeof *is_chosen);
    for (uint32_t field = 0; field < limit; field++) {
        const char *name = intern_table_key(&counts->fields, field);
        if (pcre2_match(filter->code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, filter->match,
                        NULL) < 0)
            continue;
        is_chosen[field] = true;
        uint32_t parent = intern_table_find(&counts->fields, name, strcspn(name, "("));
        if (parent < limit)
            is_chosen[parent] = true;
    }
    const char **names = NULL;
    for (uint32_t field = 0; field < limit; field++)
        if (is_chosen[field])
            arrput(names, intern_table_key(&counts->fields, field));
    array_sort(names, compare_names);
    return names;
}

const char **fields_to_print(const struct counts *counts, const struct field_filter *filter,
                             struct error *error)
{
    const char **names = fields_choose(counts, counts->listed_fields, filter);
    if (!names)
        error_set(error, "no field starts with a match of '%s'; -f help lists the tracepoints",
                  filter->pattern);
    return names;
}
