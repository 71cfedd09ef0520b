/* At a boundary the tallies are listed, and then the open requests. Together they give all that has
 * begun so far and all its time, and the rows get what that has grown by.
 *
 * A request that ends between the two lists is in neither, and shows at the next boundary. What
 * belongs to no guest is deleted. Full tables and skipped programs are declared as gaps. */
#include "agent/capture/bpf/requests.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "agent/guests/disk_name.h"

enum { TALLIES_PER_VCPU = 8, OPEN_PER_VCPU = 64 };

static const struct classes {
    enum row_class requests;
    enum row_class bytes;
    enum row_class queue;
} classes[OPERATION_COUNT] = {
    [OPERATION_READ] = {CLASS_READ, CLASS_READ_BYTES, CLASS_READ_QUEUE},
    [OPERATION_WRITE] = {CLASS_WRITE, CLASS_WRITE_BYTES, CLASS_WRITE_QUEUE},
    [OPERATION_FLUSH] = {CLASS_FLUSH, CLASS_NONE, CLASS_FLUSH_QUEUE},
};

/* What the two iterators write. */
struct listed_tally {
    struct request_tally_key key;
    struct request_tally tally;
};

struct listed_request {
    struct request_identity identity;
    struct open_request request;
};

struct request_account {
    /* Of this boundary. */
    const struct listed_tally *listed;
    uint64_t open;
    uint64_t open_ns;

    /* What the rows have had so far. */
    struct reported {
        uint64_t count;
        uint64_t time_ns;
        uint64_t bytes;
        uint64_t whole_ns;
        uint64_t queued_ns;
        uint64_t completed;
        uint32_t buckets[REQUEST_BUCKETS];
    } reported;
};

bool request_probes_load(struct request_probes *requests, struct error *error)
{
    struct programs *programs = &requests->programs;
    uint32_t vcpus = requests->context->settings->max_vcpus;
    programs_resize(programs, "request_tallies", TALLIES_PER_VCPU * vcpus);
    programs_resize(programs, "open_requests", OPEN_PER_VCPU * vcpus);
    ((struct request_control *)programs->control)->epoch = 1;
    if (bpf_object__load_skeleton(programs->skeleton) != 0)
        return programs_fail(error);
    requests->tally_lister = programs_link(programs, "list_tallies", "request_tallies", error);
    if (requests->tally_lister)
        requests->open_lister = programs_link(programs, "list_open", "open_requests", error);
    return requests->open_lister;
}

void request_probes_clear(struct request_probes *requests)
{
    programs_clear(&requests->programs);
    intern_table_clear(&requests->keys);
    arrfree(requests->accounts);
}

static struct measure *row_of(const struct request_probes *requests, const struct guest *guest,
                              const char *key, enum row_class row_class)
{
    struct builder *builder = requests->context->builder;
    struct row_key row = row_key_of(requests->event, builder_guest(builder, &guest->facts), NONE,
                                    builder_key(builder, key));
    row.row_class = row_class;
    return builder_row(builder, row);
}

void request_probes_excuse(const struct request_probes *requests, const struct guest *guest,
                           const char *reason, uint64_t wholly_ns)
{
    struct builder *builder = requests->context->builder;
    builder_unmeasured(builder, builder_guest(builder, &guest->facts), requests->event, reason,
                       wholly_ns);
}

/* A total that has fallen is waited out. */
static uint64_t growth(uint64_t total, uint64_t *reported)
{
    uint64_t before = *reported;
    *reported = MAX(total, before);
    return *reported - before;
}

/* A request that ended after the epoch began is in the tally too, so both places may count. */
static void set_lengths(struct measure *measure, const struct request_lengths *lengths,
                        uint32_t epoch, uint64_t *reported_ns)
{
    measure->completed_ns = growth(lengths->total_ns, reported_ns);
    measure->min_ns = measure->max_ns = measure->completed_ns / measure->completed;
    for (size_t side = 0; side < LENGTH(lengths->epochs); side++)
        if (lengths->epochs[side] - epoch <= 1) {
            measure->min_ns = MIN(measure->min_ns, lengths->extremes[side].min_ns);
            measure->max_ns = MAX(measure->max_ns, lengths->extremes[side].max_ns);
        }
}

static uint64_t within_bucket(uint64_t value_ns, uint32_t bucket)
{
    if (bucket < REQUEST_BUCKETS - 1)
        value_ns = MIN(value_ns, histogram_bucket_start(bucket + 1) - 1);
    return MAX(value_ns, histogram_bucket_start(bucket));
}

static struct measure measure_growth(struct request_account *account, uint32_t epoch)
{
    const struct request_tally *tally = &account->listed->tally;
    struct reported *reported = &account->reported;
    struct measure measure = {0};
    uint32_t first = 0;
    uint32_t last = 0;
    for (uint32_t bucket = 0; bucket < REQUEST_BUCKETS; bucket++) {
        uint32_t count = tally->buckets[bucket] - reported->buckets[bucket];
        if (!count)
            continue;
        first = measure.completed ? first : bucket;
        last = bucket;
        histogram_add(&measure.histogram, bucket, count);
        measure.completed += count;
        reported->buckets[bucket] += count;
    }
    if (measure.completed) {
        set_lengths(&measure, &tally->whole, epoch, &reported->whole_ns);
        measure.min_ns = within_bucket(measure.min_ns, first);
        measure.max_ns = within_bucket(measure.max_ns, last);
    }
    reported->completed += measure.completed;
    measure.count =
        growth(reported->completed + tally->abandoned + account->open, &reported->count);
    measure.time_ns =
        growth(tally->whole.total_ns + tally->abandoned_ns + account->open_ns, &reported->time_ns);
    return measure;
}

static void add_rows(const struct request_probes *requests, const struct guest *guest,
                     struct request_account *account, uint32_t epoch)
{
    const struct request_tally *tally = &account->listed->tally;
    if (account->listed->key.operation >= OPERATION_COUNT) {
        request_probes_excuse(requests, guest, "unknown version of QEMU", 0);
        return;
    }
    const struct classes *its = &classes[account->listed->key.operation];
    SCOPED(measure_clear) struct measure measure = measure_growth(account, epoch);
    if (measure_is_empty(&measure))
        return;
    char text[DEVICE_NAME_BYTES + 1] = "";
    memcpy(text, tally->name, DEVICE_NAME_BYTES);
    const char *name = requests->event == EVENT_DISK ? disk_name(text) : text;
    measure_merge(row_of(requests, guest, name, its->requests), &measure);
    if (!measure.completed)
        return;
    if (its->bytes)
        row_of(requests, guest, name, its->bytes)->count +=
            growth(tally->bytes, &account->reported.bytes);
    if (requests->event != EVENT_BLOCK)
        return;
    struct measure queued = {.completed = measure.completed};
    set_lengths(&queued, &tally->queued, epoch, &account->reported.queued_ns);
    measure_merge(row_of(requests, guest, name, its->queue), &queued);
}

/* Keeps an account for each tally of a guest. A list may have an entry twice, or lack one, if the
 * table changes under it. So an account lasts as long as its guest. */
static void renew_accounts(struct request_probes *requests, const uint8_t *list)
{
    const struct guests *guests = requests->context->guests;
    SCOPED(intern_table_clear) struct intern_table former_keys = requests->keys;
    SCOPED(scoped_array) struct request_account *former = requests->accounts;
    requests->keys = (struct intern_table){0};
    requests->accounts = NULL;
    int table = programs_map(&requests->programs, "request_tallies");
    for (uint32_t number = 0; number < arrlenu(former); number++) {
        const struct request_tally_key *key = intern_table_key(&former_keys, number);
        if (!guests_find(guests, key->process))
            continue;
        intern_table_add(&requests->keys, key, sizeof *key);
        arrput(requests->accounts, (struct request_account){.reported = former[number].reported});
    }
    const struct listed_tally *tallies = (const void *)list;
    for (size_t index = 0; index < arrlenu(list) / sizeof *tallies; index++) {
        const struct request_tally_key *key = &tallies[index].key;
        if (!guests_find(guests, key->process)) {
            bpf_map_delete_elem(table, key);
            continue;
        }
        uint32_t number = intern_table_add(&requests->keys, key, sizeof *key);
        if (number == arrlenu(requests->accounts))
            arrput(requests->accounts, (struct request_account){0});
        requests->accounts[number].listed = &tallies[index];
    }
}

static void add_open(struct request_probes *requests, const uint8_t *list, uint64_t now_ns)
{
    SCOPED(intern_table_clear) struct intern_table seen = {0};
    int table = programs_map(&requests->programs, "open_requests");
    const struct listed_request *all = (const void *)list;
    for (size_t index = 0; index < arrlenu(list) / sizeof *all; index++) {
        const struct request_identity *identity = &all[index].identity;
        const struct open_request *request = &all[index].request;
        uint32_t number = intern_table_find(&requests->keys, &request->key, sizeof request->key);
        uint32_t known = intern_table_size(&seen);
        if (!guests_find(requests->context->guests, request->key.process)) {
            bpf_map_delete_elem(table, identity);
        } else if (number < arrlenu(requests->accounts) && request->start_ns < now_ns &&
                   intern_table_add(&seen, identity, sizeof *identity) == known) {
            requests->accounts[number].open++;
            requests->accounts[number].open_ns += now_ns - request->start_ns;
        }
    }
}

static void declare_gaps(struct request_probes *requests)
{
    struct builder *builder = requests->context->builder;
    const struct request_control *control = requests->programs.control;
    uint64_t lost = __atomic_load_n(&control->ends_missed, __ATOMIC_RELAXED);
    uint64_t without_room = __atomic_load_n(&control->without_room, __ATOMIC_RELAXED);
    builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS,
                growth(lost + programs_misses(requests->programs.object), &requests->lost));
    builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL,
                growth(without_room, &requests->without_room));
}

void request_probes_collect(struct request_probes *requests, struct vcpus *vcpus,
                            struct boundary boundary)
{
    const struct guests *guests = requests->context->guests;
    struct request_control *control = requests->programs.control;
    control->boundary_ns = boundary.now_ns;
    uint32_t epoch = __atomic_fetch_add(&control->epoch, 1, __ATOMIC_SEQ_CST);
    SCOPED(scoped_array) uint8_t *tallies = NULL;
    SCOPED(scoped_array) uint8_t *open = NULL;
    if (!program_list(requests->tally_lister, &tallies) ||
        !program_list(requests->open_lister, &open)) {
        builder_gap(requests->context->builder, WIRE__GAP__KIND__LOST_EVENTS, 1);
        return;
    }
    vcpus_find_new(vcpus);
    renew_accounts(requests, tallies);
    add_open(requests, open, boundary.now_ns);
    array_each(account, requests->accounts)
        if (account->listed)
            add_rows(requests, guests_find(guests, account->listed->key.process), account, epoch);

    SCOPED(scoped_array) const struct guest **current = guests_current(guests);
    array_each(guest, current)
        if ((*guest)->disk_bypass)
            request_probes_excuse(requests, *guest, (*guest)->disk_bypass, 0);
    declare_gaps(requests);
}
