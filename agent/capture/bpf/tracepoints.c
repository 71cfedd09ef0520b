/* The tracepoints probe set: a count of every kvm tracepoint that the kernel has. */
#include <bpf/bpf.h>
#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/param.h>

#include "agent/bpf/tracepoints.h"
#include "agent/capture/bpf/extension.h"
#include "common/base/intern_table.h"
#include "common/base/text.h"

#include "agent/bpf/tracepoints.skel.h"

enum { ENTRIES_PER_VCPU = 64, BATCH = 1024, IDLE_INTERVALS = 30 };

struct tally {
    uint64_t count;
    unsigned idle_intervals;
};

struct tallies {
    struct intern_table keys;
    struct tally *values;
};

struct tracepoints {
    const struct capture_context *context;
    struct tracepoints_bpf *skeleton;
    char **names;
    uint64_t skipped[MAX_TRACEPOINTS];
    struct tallies previous;
    uint64_t uncounted;
};

static void tallies_clear(struct tallies *tallies)
{
    intern_table_clear(&tallies->keys);
    arrfree(tallies->values);
}

static void close_tracepoints(void *state)
{
    struct tracepoints *tracepoints = state;
    tracepoints_bpf__destroy(tracepoints->skeleton);
    array_each(name, tracepoints->names)
        free(*name);
    arrfree(tracepoints->names);
    tallies_clear(&tracepoints->previous);
    free(tracepoints);
}

static bool list_names(struct tracepoints *tracepoints, struct error *error)
{
    SCOPED(scoped_free)
    char *pattern = text_format("%s/events/kvm/*/id", tracepoints->context->tracefs_path);
    SCOPED(globfree) glob_t paths = {0};
    if (glob(pattern, GLOB_ERR, NULL, &paths) != 0)
        return FAIL(error, "cannot list %s", pattern);
    if (paths.gl_pathc > MAX_TRACEPOINTS)
        return FAIL(error, "the kernel has %zu kvm tracepoints, and the limit is %d",
                    paths.gl_pathc, MAX_TRACEPOINTS);
    for (size_t index = 0; index < paths.gl_pathc; index++) {
        *strrchr(paths.gl_pathv[index], '/') = 0;
        arrput(tracepoints->names, text_copy(basename(paths.gl_pathv[index])));
    }
    return true;
}

/* The skeleton lists its programs in the order of their numbers. */
static bool start(struct tracepoints *tracepoints, struct error *error)
{
    struct tracepoints_bpf *skeleton = tracepoints->skeleton = tracepoints_bpf__open();
    if (!programs_are_open(skeleton, error))
        return false;
    const struct bpf_prog_skeleton *programs = skeleton->skeleton->progs;
    for (size_t index = 0; index < arrlenu(tracepoints->names); index++)
        bpf_program__set_autoload(*programs[index].prog, true);
    bpf_map__set_max_entries(skeleton->maps.counts,
                             ENTRIES_PER_VCPU * tracepoints->context->settings->max_vcpus);
    if (tracepoints_bpf__load(skeleton) != 0)
        return programs_fail(error);

    for (size_t index = 0; index < arrlenu(tracepoints->names); index++) {
        const char *name = tracepoints->names[index];
        *programs[index].link = bpf_program__attach_raw_tracepoint(*programs[index].prog, name);
        if (!*programs[index].link)
            return FAIL_ERRNO(error, "cannot attach to %s", name);
    }
    return true;
}

static void *open_tracepoints(const struct capture_context *context, struct error *error)
{
    struct tracepoints *tracepoints = NEW(struct tracepoints);
    tracepoints->context = context;
    if (list_names(tracepoints, error) && start(tracepoints, error))
        return tracepoints;
    close_tracepoints(tracepoints);
    return NULL;
}

/* Returns by how much an entry grew. One that has long been idle, as those of ended threads are,
 * leaves the table; the deletion returns its very last value. */
static uint64_t subtract(struct tracepoints *tracepoints, struct tallies *current,
                         const struct tracepoint_key *key, uint64_t count)
{
    const struct tallies *previous = &tracepoints->previous;
    uint32_t number = intern_table_find(&previous->keys, key, sizeof *key);
    struct tally before =
        number == INTERN_TABLE_MISSING ? (struct tally){0} : previous->values[number];
    struct tally now = {count, count == before.count ? before.idle_intervals + 1 : 0};

    int table = bpf_map__fd(tracepoints->skeleton->maps.counts);
    if (now.idle_intervals < IDLE_INTERVALS ||
        (bpf_map_lookup_and_delete_elem(table, key, &now.count) != 0 &&
         bpf_map_delete_elem(table, key) != 0)) {
        intern_table_add(&current->keys, key, sizeof *key);
        arrput(current->values, now);
    }
    return now.count - before.count;
}

/* Gives every tracepoint its row without a guest. The kernel skips a program that is already under
 * way on that CPU, interrupted or preempted, and counts that. Such events go into this row, so the
 * host's total is right, and are a gap, since some guest lacks them. */
static void collect_skipped(struct tracepoints *tracepoints)
{
    struct builder *builder = tracepoints->context->builder;
    const struct bpf_prog_skeleton *programs = tracepoints->skeleton->skeleton->progs;
    for (size_t index = 0; index < arrlenu(tracepoints->names); index++) {
        uint32_t name = builder_key(builder, tracepoints->names[index]);
        struct measure *row = builder_row(builder, row_key_of(EVENT_TRACEPOINT, NONE, NONE, name));
        uint64_t total = MAX(program_misses(*programs[index].prog), tracepoints->skipped[index]);
        row->count += total - tracepoints->skipped[index];
        builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, total - tracepoints->skipped[index]);
        tracepoints->skipped[index] = total;
    }
}

struct entries {
    struct tracepoint_key *keys;
    uint64_t *counts;
};

static bool read_table(const struct tracepoints *tracepoints, struct entries *entries)
{
    uint32_t cursor = 0;
    int result = 0;
    while (result == 0) {
        uint32_t length = BATCH;
        size_t known = arrlenu(entries->keys);
        result = bpf_map_lookup_batch(bpf_map__fd(tracepoints->skeleton->maps.counts), &cursor,
                                      &cursor, arraddnptr(entries->keys, BATCH),
                                      arraddnptr(entries->counts, BATCH), &length, NULL);
        arrsetlen(entries->keys, known + length);
        arrsetlen(entries->counts, known + length);
    }
    return result == -ENOENT;
}

static void add_entries(struct tracepoints *tracepoints, struct vcpus *vcpus,
                        const struct entries *entries)
{
    struct builder *builder = tracepoints->context->builder;
    struct tallies current = {0};
    vcpus_find_new(vcpus);
    array_each(key, entries->keys) {
        uint64_t count = subtract(tracepoints, &current, key, entries->counts[key - entries->keys]);
        if (!count)
            continue;
        uint32_t name = builder_key(builder, tracepoints->names[key->tracepoint]);
        builder_row(builder,
                    vcpus_attribute(vcpus, key->process, key->thread_id, EVENT_TRACEPOINT, name))
            ->count += count;
    }
    tallies_clear(&tracepoints->previous);
    tracepoints->previous = current;
}

static void collect_tracepoints(void *state, struct vcpus *vcpus, struct boundary boundary)
{
    (void)boundary;
    struct tracepoints *tracepoints = state;
    struct builder *builder = tracepoints->context->builder;
    collect_skipped(tracepoints);

    /* Entries that a failed read left out would count from zero again, so none of it is used. */
    struct entries entries = {0};
    if (read_table(tracepoints, &entries))
        add_entries(tracepoints, vcpus, &entries);
    else
        builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, 1);
    arrfree(entries.keys);
    arrfree(entries.counts);

    uint64_t uncounted = __atomic_load_n(&tracepoints->skeleton->bss->uncounted, __ATOMIC_RELAXED);
    builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL, uncounted - tracepoints->uncounted);
    tracepoints->uncounted = uncounted;
}

const struct extension tracepoints_extension = {PROBES_TRACEPOINTS, open_tracepoints,
                                                collect_tracepoints, close_tracepoints};
