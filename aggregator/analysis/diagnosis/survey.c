#include "aggregator/analysis/diagnosis/survey.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "common/base/clock.h"
#include "common/model/message.h"

/* A row's histories are those of one of these lists, in which a figure always has the same place.
 */
#define OF_ANY_KEY "count", "time_ns", "cpu_ns", "vcpu_seconds"
#define OF_ANY_SUBJECT OF_ANY_KEY, "vcpus", "poll_share", "wait_share", "blocked_share"
static char *const of_key[] = {OF_ANY_KEY};
static char *const of_service_key[] = {OF_ANY_KEY, "mean_ns", "bytes", "drops"};
static char *const of_guest[] = {OF_ANY_SUBJECT};
static char *const of_served_guest[] = {OF_ANY_SUBJECT,  "guest_cores",  "memory_stall_cores",
                                        "swapped_bytes", "major_faults", "local_share"};
static char *const of_host[] = {OF_ANY_SUBJECT, "cores", "rate", "memory_pressure", "io_pressure"};

static size_t place_of(enum figure figure)
{
    return figure >= FIGURE_MEAN_NS       ? LENGTH(of_key) + figure - FIGURE_MEAN_NS
           : figure >= FIGURE_GUEST_CORES ? LENGTH(of_guest) + figure - FIGURE_GUEST_CORES
                                          : figure;
}

#define FIELD(name)                                                                                \
    {                                                                                              \
        offsetof(Wire__Row, has_##name), offsetof(Wire__Row, name),                                \
            _Generic(((Wire__Row *)NULL)->name, double                                             \
                     : true, uint64_t                                                              \
                     : false)                                                                      \
    }

/* Where a row has each figure of the whole window. A screening reads too many to go by name. */
static const struct field {
    size_t has_offset;
    size_t offset;
    bool is_real;
} fields[FIGURES] = {
    [FIGURE_COUNT] = FIELD(count),
    [FIGURE_TIME_NS] = FIELD(time_ns),
    [FIGURE_CPU_NS] = FIELD(cpu_ns),
    [FIGURE_VCPU_SECONDS] = FIELD(vcpu_seconds),
    [FIGURE_VCPUS] = FIELD(vcpus),
    [FIGURE_POLL_SHARE] = FIELD(poll_share),
    [FIGURE_WAIT_SHARE] = FIELD(wait_share),
    [FIGURE_BLOCKED_SHARE] = FIELD(blocked_share),
    [FIGURE_CORES] = FIELD(cores),
    [FIGURE_RATE] = FIELD(rate),
    [FIGURE_MEMORY_PRESSURE] = FIELD(memory_pressure),
    [FIGURE_IO_PRESSURE] = FIELD(io_pressure),
    [FIGURE_GUEST_CORES] = FIELD(guest_cores),
    [FIGURE_MEMORY_STALL] = FIELD(memory_stall_cores),
    [FIGURE_SWAPPED_BYTES] = FIELD(swapped_bytes),
    [FIGURE_MAJOR_FAULTS] = FIELD(major_faults),
    [FIGURE_LOCAL_SHARE] = FIELD(local_share),
    [FIGURE_MEAN_NS] = FIELD(mean_ns),
    [FIGURE_BYTES] = FIELD(bytes),
    [FIGURE_DROPS] = FIELD(drops),
};

static Wire__Selection select_figures(const struct survey_plan *plan, char *const *names,
                                      size_t count)
{
    return SELECTION("", .without_percentiles = true, .metrics = (char **)names,
                     .n_metrics = plan->step_ns ? count : 0);
}

#define SELECT(plan, names) select_figures(plan, names, LENGTH(names))

/* A vCPU's whole time, then its shares of these states. That of the guest may not be known. */
static char *const ledger_names[] = {"time_ns",    "kernel_share",  "vmm_share", "poll_share",
                                     "idle_share", "blocked_share", "wait_share"};
static const enum state ledger_states[] = {STATE_KERNEL, STATE_VMM,     STATE_POLL,
                                           STATE_IDLE,   STATE_BLOCKED, STATE_WAIT};

/* Returns a growable array. Only the largest rows matter, so these tables stay small. */
static Wire__Selection *select_vcpus(void)
{
    enum { MOST_ROWS = 2000 };
    static char *const by_vcpu[] = {"pid", "vcpu", "key", "class"};
    static const enum event events[] = {EVENT_STATE, EVENT_VMEXIT, EVENT_MSR,
                                        EVENT_WAIT,  EVENT_IRQ,    EVENT_SOFTIRQ};
    Wire__Selection *selections = NULL;
    for (const enum event *event = events; event < events + LENGTH(events); event++) {
        Wire__Selection selection =
            SELECTION("", .event = *event, .by = (char **)by_vcpu, .without_percentiles = true);
        if (*event == EVENT_STATE) {
            selection.n_by = 2;
            selection.metrics = (char **)ledger_names;
            selection.n_metrics = LENGTH(ledger_names);
        } else {
            selection.n_by = *event == EVENT_VMEXIT ? 4 : 3;
            selection.sort = event_kinds[*event].is_delay ? "time_ns" : "count";
            selection.limit = MOST_ROWS;
        }
        arrput(selections, selection);
    }
    return selections;
}

Wire__Query *survey_question(const struct survey_plan *plan)
{
    static char *const by_host[] = {"host"};
    static char *const by_key[] = {"pid", "key", "class"};
    Wire__Selection subjects = plan->of_hosts      ? SELECT(plan, of_host)
                               : plan->of_services ? SELECT(plan, of_served_guest)
                                                   : SELECT(plan, of_guest);
    subjects.by = (char **)(plan->of_hosts ? by_host : by_key);
    subjects.n_by = 1;
    subjects.facts = true;
    subjects.ledger = plan->of_hosts;
    SCOPED(scoped_array) Wire__Selection **tables = NULL;
    arrput(tables, &subjects);

    Wire__Selection of_keys[EVENT_COUNT];
    for (uint32_t event = 0; event < EVENT_COUNT; event++) {
        of_keys[event] = plan->is_screening            ? select_figures(plan, NULL, 0)
                         : SERVICE_EVENTS >> event & 1 ? SELECT(plan, of_service_key)
                                                       : SELECT(plan, of_key);
        of_keys[event].event = event;
        of_keys[event].by = (char **)by_key;
        of_keys[event].n_by = event == EVENT_VMEXIT || event == EVENT_NET ? 3 : 2;
        if (plan->events >> event & 1)
            arrput(tables, &of_keys[event]);
    }
    SCOPED(scoped_array)
    Wire__Selection *of_vcpus = plan->tells_vcpus_apart ? select_vcpus() : NULL;
    array_each(selection, of_vcpus)
        if (plan->events >> selection->event & 1)
            arrput(tables, selection);

    return message_copy(&QUERY(.since = MOMENT_AT(plan->window.start_ns),
                               .until = MOMENT_AT(plan->window.end_ns),
                               .filter = (Wire__Filter *)&plan->filter, .tables = tables,
                               .n_tables = arrlenu(tables), .step_ns = plan->step_ns,
                               .waits_for_detail = true, .resolution_ns = plan->resolution_ns));
}

static uint32_t number_of(const struct survey *survey, const Wire__Row *row)
{
    if (!row->host)
        return INTERN_TABLE_MISSING;
    uint64_t name[] = {intern_table_find(&survey->hosts, row->host, strlen(row->host)),
                       row->incarnation};
    return intern_table_find(&survey->names, name, sizeof name);
}

const struct key *subject_key(const struct subject_guest *subject, enum event event,
                              const char *text)
{
    array_each(key, subject->keys)
        if (key->event == event && strcmp(key->text, text) == 0)
            return key;
    return NULL;
}

bool key_is_access(const struct key *key)
{
    return event_kinds[key->event].is_access;
}

/* Firmware puts the BARs of PCI devices at or above these. */
enum { FIRST_PCI_PORT = 0x1000, FIRST_PCI_ADDRESS = 0x8000000 };

bool key_is_in_bar(const struct key *key)
{
    return key->device == DEVICE_UNKNOWN && key->event != EVENT_MSR &&
           key->number >= (key->event == EVENT_IOPORT ? FIRST_PCI_PORT : FIRST_PCI_ADDRESS);
}

/* A queue's doorbell, or the interrupt status. A BAR is aligned to its size, so the low bits give
 * the register: of legacy PCI, of QEMU's and Cloud Hypervisor's PCI, or of virtio-mmio. */
static bool is_virtio(const struct key *key)
{
    const Wire__Row *guest = key->guest;
    uint64_t at = key->number;
    if (!key_is_in_bar(key))
        return false;
    if (key->event == EVENT_IOPORT)
        return (at & 0x1f) == (key->is_write ? 0x10 : 0x13);
    if (key->is_write ? (at & 0x3f03) == 0x3000 : (at & 0x3fff) == 0x1000)
        return true;
    if (guest_is_qemu(guest) && !guest_is_microvm(guest) && !row_is_on_arm(guest))
        return false;
    if (!key->is_write)
        return (at & 0x7ffff) == 0x2000 || (at & 0x1ff) == 0x60;
    return (at & 0x7ff03) == 0x6000 || (at & 0x1ff) == 0x50 || (at & 0x1ff) == 0x64;
}

/* The class of an access's exits has its event's name. */
static enum row_class class_named(const char *name)
{
    for (enum row_class row_class = 0; name && row_class < CLASS_COUNT; row_class++)
        if (strcmp(name, row_class_name(row_class)) == 0)
            return row_class;
    return CLASS_NONE;
}

static struct key read_key(const Wire__Row *guest, enum event event, const Wire__Row *row)
{
    struct key key = {row, guest, row->key ?: "", event, .row_class = class_named(row->row_class)};
    if (!key_is_access(&key))
        return key;
    char *direction;
    key.row_class = class_named(event_kinds[event].name);
    key.device = row_is_on_arm(guest) ? DEVICE_UNKNOWN : device_of(event, key.text);
    key.number = strtoull(key.text, &direction, 16);
    key.is_write = strcmp(direction, ":W") == 0 || strcmp(direction, ":POUT") == 0;
    if (is_virtio(&key))
        key.device = DEVICE_VIRTIO;
    return key;
}

static void sort_rows(struct survey *survey, const Wire__Selection *selection,
                      const Wire__Table *table)
{
    bool is_by_vcpu = strcmp(selection->by[1], "vcpu") == 0;
    if (!is_by_vcpu) {
        survey->tables[selection->event] = table;
        survey->is_screening = !selection->n_metrics;
    }
    for (size_t index = 0; index < table->n_rows; index++) {
        const Wire__Row *row = table->rows[index];
        uint32_t number = number_of(survey, row);
        if (number == INTERN_TABLE_MISSING)
            continue;
        struct subject_guest *subject = &survey->subjects[number];
        struct key key = read_key(subject->row, selection->event, row);
        if (!is_by_vcpu)
            arrput(subject->keys, key);
        else if (row->has_vcpu && selection->event == EVENT_STATE)
            arrput(subject->vcpus, row);
        else if (row->has_vcpu)
            arrput(subject->keys_of_vcpus, key);
    }
}

void survey_take(struct survey *survey, const Wire__Query *question, Wire__Answer *answer)
{
    survey_clear(survey);
    survey->answer = answer;
    survey->step_ns = (int64_t)question->step_ns;
    const Wire__Table *subjects = answer->tables[0];
    for (size_t index = 0; index < subjects->n_rows; index++) {
        const Wire__Row *row = subjects->rows[index];
        if (!row->host || !row->facts)
            continue;
        uint64_t name[] = {intern_table_add_text(&survey->hosts, row->host), row->incarnation};
        if (intern_table_add(&survey->names, name, sizeof name) == arrlenu(survey->subjects))
            arrput(survey->subjects, ((struct subject_guest){.row = row}));
    }
    for (size_t place = 1; place < question->n_tables; place++)
        sort_rows(survey, question->tables[place], answer->tables[place]);
}

void survey_clear(struct survey *survey)
{
    array_each(subject, survey->subjects) {
        arrfree(subject->keys);
        arrfree(subject->vcpus);
        arrfree(subject->keys_of_vcpus);
    }
    arrfree(survey->subjects);
    intern_table_clear(&survey->hosts);
    intern_table_clear(&survey->names);
    message_free(survey->answer);
    *survey = (struct survey){0};
}

const struct subject_guest *survey_find(const struct survey *survey, const Wire__Row *row)
{
    uint32_t number = number_of(survey, row);
    return number == INTERN_TABLE_MISSING ? NULL : &survey->subjects[number];
}

const struct subject_guest *survey_find_host(const struct survey *hosts, const Wire__Row *row)
{
    return survey_find(hosts, MESSAGE(Row, row, .host = row->host));
}

int survey_steps(const struct survey *survey)
{
    return (int)survey->answer->step_count;
}

struct span survey_span(const struct survey *survey, int step)
{
    const Wire__Answer *answer = survey->answer;
    if (step == WHOLE_WINDOW)
        return (struct span){answer->start_ns, answer->end_ns};
    int64_t start_ns = answer->first_step_ns + step * survey->step_ns;
    return (struct span){MAX(start_ns, answer->start_ns),
                         MIN(start_ns + survey->step_ns, answer->end_ns)};
}

double survey_seconds(const struct survey *survey, int step)
{
    struct span span = survey_span(survey, step);
    return (double)(span.end_ns - span.start_ns) / NS_PER_SECOND;
}

bool survey_has(const struct survey *survey, enum event event, int step)
{
    const Wire__Table *table = survey->tables[event];
    return table && !isnan(row_figure(table->total, FIGURE_VCPU_SECONDS, step));
}

bool survey_has_for(const struct survey *survey, enum event event, const Wire__Row *row, int step)
{
    if (!survey_has(survey, event, step))
        return false;
    const Wire__Table *table = survey->tables[event];
    struct span span = survey_span(survey, step);
    for (size_t index = 0; index < table->n_gaps; index++) {
        const Wire__Hole *gap = table->gaps[index];
        if (gap->start_ns < span.end_ns && gap->end_ns > span.start_ns &&
            strcmp(gap->kind, "probes-off") == 0 && strcmp(gap->host, row->host) == 0)
            return false;
    }
    return true;
}

static double history_at(const Wire__Row *row, size_t place, int step)
{
    bool is_there = place < row->n_histories && (size_t)step < row->histories[place]->n_values;
    return is_there ? row->histories[place]->values[step] : NAN;
}

double row_figure(const Wire__Row *row, enum figure figure, int step)
{
    if (step != WHOLE_WINDOW)
        return history_at(row, place_of(figure), step);
    const struct field *field = &fields[figure];
    const void *value = (const char *)row + field->offset;
    if (!*(const protobuf_c_boolean *)((const char *)row + field->has_offset))
        return NAN;
    double real = field->is_real ? *(const double *)value : (double)*(const uint64_t *)value;
    return isfinite(real) ? real : NAN;
}

void vcpu_ledger(const Wire__Row *vcpu, int step, double seconds[STATE_COUNT])
{
    double whole = fmax(history_at(vcpu, 0, step), 0) / NS_PER_SECOND;
    seconds[STATE_GUEST] = whole;
    for (size_t index = 0; index < LENGTH(ledger_states); index++) {
        seconds[ledger_states[index]] = whole * fmax(history_at(vcpu, 1 + index, step), 0);
        seconds[STATE_GUEST] -= seconds[ledger_states[index]];
    }
    seconds[STATE_KERNEL] += seconds[STATE_VMM];
    seconds[STATE_VMM] = 0;
}
