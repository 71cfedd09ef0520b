#include "aggregator/query/filter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>
#include <strings.h>

#include "aggregator/query/answer.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"
#include "common/model/row.h"

enum {
    LIMIT_PATTERN_BYTES = 1024,
    LIMIT_PATTERN_HEAP_KIB = 8192,
    LIMIT_PATTERN_STEPS = 50 * 1000 * 1000, /* for the whole query */
    SUGGESTIONS = 3,
};

enum verdict { UNTRIED, MATCHES, DIFFERS };

struct filter {
    Wire__Filter request;
    pcre2_code *pattern;
    pcre2_match_data *match;
    pcre2_match_context *context;
    int64_t steps_left;
    size_t position;
    uint8_t *verdicts;
    struct intern_table guest_names; /* and UUIDs */
    struct intern_table label_names;
    size_t names_bytes;
    struct intern_table followed; /* an index of the guests, and an incarnation */
};

/* PCRE2's own limits hold for one key, and a query may meet any number of keys. */
static int charge_step(pcre2_callout_block *block, void *context)
{
    struct filter *filter = context;
    filter->steps_left -= 1 + labs((long)block->current_position - (long)filter->position) / 8;
    filter->position = block->current_position;
    return filter->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static bool compile(struct filter *filter, const char *pattern, struct error *error)
{
    if (strlen(pattern) > LIMIT_PATTERN_BYTES)
        return FAIL_WRONG_CALL(error, "--key is over the limit of %d bytes", LIMIT_PATTERN_BYTES);
    int code;
    size_t offset;
    filter->pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                    PCRE2_AUTO_CALLOUT | PCRE2_NEVER_UTF, &code, &offset, NULL);
    if (!filter->pattern) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(code, reason, sizeof reason);
        return FAIL_WRONG_CALL(error,
                               "--key is not a regular expression: %s, at offset %zu of '%s'",
                               (char *)reason, offset, pattern);
    }
    filter->match = pcre2_match_data_create(1, NULL);
    filter->context = pcre2_match_context_create(NULL);
    pcre2_set_heap_limit(filter->context, LIMIT_PATTERN_HEAP_KIB);
    pcre2_set_callout(filter->context, charge_step, filter);
    filter->steps_left = LIMIT_PATTERN_STEPS;
    return true;
}

static bool prepare(struct filter *filter, struct error *error)
{
    const Wire__Filter *request = &filter->request;
    size_t entries = request->n_hosts + request->n_guests + request->n_pids + request->n_vcpus;
    if (entries > LIMIT_FILTER_ENTRIES || request->n_labels > LIMIT_LABELS)
        return FAIL_WRONG_CALL(error, "the filter is over the limit of %d entries or %d labels",
                               LIMIT_FILTER_ENTRIES, LIMIT_LABELS);
    for (size_t index = 0; label_automatic(index); index++)
        intern_table_add_text(&filter->label_names, label_automatic(index));
    return !*request->key_pattern || compile(filter, request->key_pattern, error);
}

struct filter *filter_new(const Wire__Filter *request, struct error *error)
{
    struct filter *filter = NEW(struct filter);
    filter->request = request ? *request : (Wire__Filter)WIRE__FILTER__INIT;
    if (prepare(filter, error))
        return filter;
    filter_free(filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    pcre2_code_free(filter->pattern);
    pcre2_match_data_free(filter->match);
    pcre2_match_context_free(filter->context);
    arrfree(filter->verdicts);
    intern_table_clear(&filter->guest_names);
    intern_table_clear(&filter->label_names);
    intern_table_clear(&filter->followed);
    free(filter);
}

static bool allows_number(const uint32_t *allowed, size_t count, uint32_t number)
{
    for (size_t index = 0; index < count; index++)
        if (allowed[index] == number)
            return true;
    return !count;
}

void filter_follow_guest(struct filter *filter, size_t index, uint64_t incarnation)
{
    intern_table_add(&filter->followed, (uint64_t[]){index, incarnation}, 2 * sizeof(uint64_t));
}

static bool is_meant(const struct filter *filter, size_t index, const Wire__Guest *guest,
                     uint64_t incarnation)
{
    const char *typed = filter->request.guests[index];
    uint64_t key[] = {index, incarnation};
    return strcmp(guest->name, typed) == 0 || strcasecmp(guest->uuid, typed) == 0 ||
           intern_table_has(&filter->followed, key, sizeof key);
}

bool filter_names_guest(const struct filter *filter, const struct guest *guest)
{
    for (size_t index = 0; index < filter->request.n_guests; index++)
        if (is_meant(filter, index, guest->facts, guest->incarnation))
            return true;
    return false;
}

static bool allows_label(const Wire__Filter *request, const char *name, const char *value)
{
    for (size_t index = 0; value && index < request->n_labels; index++)
        if (strcmp(request->labels[index]->name, name) == 0 &&
            strcmp(request->labels[index]->value, value) == 0)
            return true;
    return false;
}

bool filter_names_hosts(const struct filter *filter)
{
    return filter->request.n_hosts;
}

bool filter_may_part_guests(const struct filter *filter)
{
    return filter->request.n_guests || filter->request.n_pids || filter->request.n_labels;
}

bool filter_has_label(const struct filter *filter, const char *name, const char *value)
{
    return allows_label(&filter->request, name, value);
}

bool filter_names_keys(const struct filter *filter)
{
    return filter->pattern;
}

bool filter_passes_name(const struct filter *filter, const char *host)
{
    for (size_t index = 0; index < filter->request.n_hosts; index++)
        if (strcmp(filter->request.hosts[index], host) == 0)
            return true;
    return !filter->request.n_hosts;
}

bool filter_admits_host(const struct filter *filter, const Wire__Host *host)
{
    for (size_t index = 0; index < filter->request.n_labels; index++) {
        const char *name = filter->request.labels[index]->name;
        const char *value = label_value(host, NULL, name);
        if (value && !allows_label(&filter->request, name, value))
            return false;
    }
    return filter_passes_name(filter, host_name(host));
}

bool filter_passes_incarnation(const struct filter *filter, const Wire__Host *host,
                               const Wire__Guest *guest, uint64_t incarnation)
{
    const Wire__Filter *request = &filter->request;
    for (size_t index = 0; index < request->n_labels; index++) {
        const char *name = request->labels[index]->name;
        if (!allows_label(request, name, label_value(host, guest, name)))
            return false;
    }
    if (!guest)
        return !request->n_guests && !request->n_pids && !request->n_vcpus;
    bool named = !request->n_guests;
    for (size_t index = 0; index < request->n_guests && !named; index++)
        named = is_meant(filter, index, guest, incarnation);
    return named && allows_number(request->pids, request->n_pids, guest->pid);
}

bool filter_passes_guest(const struct filter *filter, const Wire__Host *host,
                         const Wire__Guest *guest)
{
    bool is_needed = guest && intern_table_size(&filter->followed);
    return filter_passes_incarnation(
        filter, host, guest, is_needed ? guest_incarnation(host_name(host), host, guest) : 0);
}

bool filter_passes_vcpu(const struct filter *filter, uint32_t vcpu)
{
    return allows_number(filter->request.vcpus, filter->request.n_vcpus, vcpu);
}

bool filter_passes_key(struct filter *filter, const struct roster *roster, uint32_t key)
{
    if (!filter->pattern)
        return true;
    if (key == NONE || filter->steps_left < 0)
        return false;
    while (arrlenu(filter->verdicts) <= key)
        arrput(filter->verdicts, UNTRIED);
    if (filter->verdicts[key] == UNTRIED) {
        int result = pcre2_match(filter->pattern, intern_table_key(&roster->texts, key),
                                 PCRE2_ZERO_TERMINATED, 0, 0, filter->match, filter->context);
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            filter->steps_left = -1;
        filter->verdicts[key] = result < 0 ? DIFFERS : MATCHES;
    }
    return filter->verdicts[key] == MATCHES;
}

bool filter_check_cost(const struct filter *filter, struct error *error)
{
    return filter->steps_left >= 0 ||
           FAIL(error, "--key takes too much work to match; write it without nested repeats");
}

size_t filter_held_bytes(const struct filter *filter)
{
    return filter->names_bytes;
}

static void note_name(struct filter *filter, struct intern_table *known, const char *name)
{
    enum { ENTRY_BYTES = 64 };
    if (intern_table_insert(known, name, strlen(name)))
        filter->names_bytes += ENTRY_BYTES + strlen(name);
}

static void note_labels(struct filter *filter, Wire__Label *const *labels, size_t count)
{
    for (size_t index = 0; index < count; index++)
        note_name(filter, &filter->label_names, labels[index]->name);
}

void filter_note_host(struct filter *filter, const Wire__Host *host)
{
    note_labels(filter, host->labels, host->n_labels);
}

void filter_note_guest(struct filter *filter, const Wire__Guest *guest)
{
    note_labels(filter, guest->labels, guest->n_labels);
    if (!filter->request.n_guests)
        return;
    note_name(filter, &filter->guest_names, guest->name);
    note_name(filter, &filter->guest_names, guest->uuid);
}

/* Returns "; did you mean ...?" with the nearest names, or NULL if none is near. */
static char *suggest(const struct intern_table *known, const char *typed)
{
    struct suggestion {
        unsigned nearness;
        const char *name;
    } *best = NULL;
    for (uint32_t number = 0; number < intern_table_size(known); number++) {
        const char *name = intern_table_key(known, number);
        struct suggestion next = {text_nearness(typed, name), name};
        if (next.nearness >= TEXT_FAR || !*name)
            continue;
        size_t place = 0;
        while (place < arrlenu(best) && best[place].nearness <= next.nearness)
            place++;
        arrins(best, place, next);
        if (arrlenu(best) > SUGGESTIONS)
            arrsetlen(best, SUGGESTIONS);
    }
    char *text = NULL;
    array_each(one, best)
        text_append(&text, "%s '%s'%s", text ? " or" : "; did you mean", one->name,
                    one == &arrlast(best) ? "?" : "");
    arrfree(best);
    return text;
}

bool filter_check_label(const struct filter *filter, const struct roster *roster, const char *name,
                        struct error *error)
{
    if (!roster->hosts || intern_table_has_text(&filter->label_names, name))
        return true;
    SCOPED(scoped_free) char *near = suggest(&filter->label_names, name);
    return FAIL_WRONG_CALL(error, "no host or guest%s has the label '%s'%s",
                           roster->is_redacted ? " that you can see" : "", name, near ? near : "");
}

static void add_no_data_notice(Wire__Answer *answer, const char *kind, const char *name)
{
    SCOPED(scoped_free)
    char *text = text_format(
        "%s '%s' is known, but has no data in this window; try an earlier --since", kind, name);
    answer_add_notice(answer, text);
}

static bool check_host(const struct roster *roster, const char *name, Wire__Answer *answer,
                       struct error *error)
{
    uint32_t number = intern_table_find(&roster->host_names, name, strlen(name));
    if (number == INTERN_TABLE_MISSING) {
        SCOPED(scoped_free) char *near = suggest(&roster->host_names, name);
        return FAIL(error, "unknown host '%s'%s", name,
                    near ? near : "; `kvmfleet hosts` lists them");
    }
    if (!roster->hosts[number].latest_ns)
        add_no_data_notice(answer, "host", name);
    return true;
}

static bool check_guest(const struct filter *filter, const struct roster *roster, size_t index,
                        Wire__Answer *answer, struct error *error)
{
    const char *name = filter->request.guests[index];
    array_each(guest, roster->guests)
        if (is_meant(filter, index, guest->facts, guest->incarnation))
            return true;
    for (uint32_t number = 0; number < intern_table_size(&filter->guest_names); number++) {
        const char *known = intern_table_key(&filter->guest_names, number);
        bool is_uuid = name[strspn(name, "0123456789abcdefABCDEF-")] == '\0' && strlen(name) >= 32;
        if ((is_uuid ? strcasecmp(known, name) : strcmp(known, name)) == 0) {
            add_no_data_notice(answer, "guest", name);
            return true;
        }
    }
    SCOPED(scoped_free) char *near = suggest(&filter->guest_names, name);
    return FAIL(error, "unknown guest '%s'%s", name,
                near ? near : "; `kvmfleet report --by guest` lists them");
}

bool filter_check_names(const struct filter *filter, const struct roster *roster,
                        Wire__Answer *answer, struct error *error)
{
    const Wire__Filter *request = &filter->request;
    for (size_t index = 0; index < request->n_hosts; index++)
        if (!check_host(roster, request->hosts[index], answer, error))
            return false;
    for (size_t index = 0; index < request->n_guests; index++)
        if (!check_guest(filter, roster, index, answer, error))
            return false;
    for (size_t index = 0; index < request->n_labels; index++)
        if (!filter_check_label(filter, roster, request->labels[index]->name, error))
            return false;
    return true;
}
