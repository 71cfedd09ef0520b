#include "agent/capture/bpf/timed_span_rows.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "common/base/intern_table.h"
#include "common/base/text.h"
#include "common/samples/chain.h"
#include "common/samples/softirq.h"

enum { BATCH = 256 };

_Static_assert((int)INTERNED_KEY_WORDS == CHAIN_FRAMES && NO_CPU == NONE, "both sides agree");

static const struct meaning {
    enum event event;
    enum row_class row_class;
} meanings[TIMED_SPAN_KINDS] = {
    [TIMED_SPAN_SLEEP] = {EVENT_SLEEP, CLASS_SLEEP},
    [TIMED_SPAN_BLOCK] = {EVENT_SLEEP, CLASS_BLOCK},
    [TIMED_SPAN_IO_WAIT] = {EVENT_SLEEP, CLASS_IO_WAIT},
    [TIMED_SPAN_IRQ] = {EVENT_IRQ, CLASS_NONE},
    [TIMED_SPAN_SOFTIRQ] = {EVENT_SOFTIRQ, CLASS_NONE},
    [TIMED_SPAN_SOFTIRQ_DELAY] = {EVENT_SOFTIRQ, CLASS_LATENCY},
    [TIMED_SPAN_WORK] = {EVENT_WORKQUEUE, CLASS_NONE},
    [TIMED_SPAN_WORK_DELAY] = {EVENT_WORKQUEUE, CLASS_LATENCY},
};

/* It lasts for one interval, because an address may later belong to another module. */
struct speller {
    struct builder *builder;
    const struct programs *programs;
    struct intern_table interned_keys;
    uint32_t *keys; /* the builder's */
};

static void speller_clear(struct speller *speller)
{
    intern_table_clear(&speller->interned_keys);
    arrfree(speller->keys);
}

/* The kernel writes "NAME [MODULE]", or the address if it knows no name. */
static const char *name_function(void *context, uint64_t address)
{
    const struct programs *programs = context;
    struct timed_span_control *control = programs->control;
    char *name = control->function_name;
    control->function = address;
    if (!program_call(bpf_object__find_program_by_name(programs->object, "name_function"), 0) ||
        !*name || strncmp(name, "0x", 2) == 0)
        return NULL;
    name[strcspn(name, " ")] = 0;
    return name;
}

static char *spell(struct speller *speller, enum event event, uint64_t number)
{
    struct namer namer = {name_function, (void *)speller->programs, false};
    if (event == EVENT_SOFTIRQ)
        return text_copy(softirq_name(number));
    if (event == EVENT_WORKQUEUE)
        return chain_function_key(&namer, number);

    uint64_t words[INTERNED_KEY_WORDS + 1] = {0};
    int table = programs_map(speller->programs, "interned_keys");
    if (bpf_map_lookup_elem(table, &number, words) != 0)
        return text_copy(KEY_OTHER);
    if (event == EVENT_IRQ)
        return text_copy((const char *)words);
    size_t count = 0;
    while (words[count])
        count++;
    return chain_key(&namer, words, count);
}

static uint32_t key_of(struct speller *speller, enum event event, uint64_t interned_key)
{
    uint64_t source[] = {event, interned_key};
    uint32_t number = intern_table_add(&speller->interned_keys, source, sizeof source);
    if (number == arrlenu(speller->keys)) {
        SCOPED(scoped_free) char *text = spell(speller, event, interned_key);
        arrput(speller->keys, builder_key(speller->builder, text));
    }
    return speller->keys[number];
}

static void add_tally(struct speller *speller, const struct vcpus *vcpus,
                      const struct tally_key *key, const struct tally *tally)
{
    const struct meaning *meaning = &meanings[key->kind];
    struct row_key row = vcpus_attribute(vcpus, key->process, key->thread_id, meaning->event, NONE);
    /* The process has lived on after its last vCPU. */
    if (meaning->event == EVENT_SLEEP && row.guest == NONE)
        return;
    row.key = key_of(speller, meaning->event, key->interned_key);
    row.row_class = meaning->row_class;
    row.cpu = key->cpu;

    SCOPED(measure_clear)
    struct measure measure = {.count = tally->count,
                              .time_ns = tally->time_ns,
                              .cpu_ns = tally->cpu_ns,
                              .completed_ns = tally->completed_ns,
                              .min_ns = ~tally->inverted_min_ns,
                              .max_ns = tally->max_ns};
    for (uint32_t index = 0; index < TALLY_BUCKETS; index++) {
        measure.completed += tally->buckets[index];
        if (tally->buckets[index])
            histogram_add(&measure.histogram, key->line * TALLY_BUCKETS + index,
                          tally->buckets[index]);
    }
    measure_merge(builder_row(speller->builder, row), &measure);
}

void timed_span_rows_add(struct builder *builder, const struct programs *programs,
                         const struct vcpus *vcpus, int table)
{
    SCOPED(speller_clear) struct speller speller = {builder, .programs = programs};
    struct tally_key keys[BATCH];
    struct tally tallies[BATCH];
    uint32_t cursor = 0;
    for (int result = 0; result == 0;) {
        uint32_t length = BATCH;
        result =
            bpf_map_lookup_and_delete_batch(table, &cursor, &cursor, keys, tallies, &length, NULL);
        if (result != 0 && result != -ENOENT) {
            builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, 1);
            return;
        }
        for (uint32_t index = 0; index < length; index++)
            add_tally(&speller, vcpus, &keys[index], &tallies[index]);
    }
}
