/* The block probe set. agent/bpf/block.bpf.c is its kernel side.
 *
 * The probes find a guest's own requests by themselves. At each boundary they are told the cgroups
 * of new guests, so that they also find those that the kernel makes on a guest's behalf. */
#include <bpf/bpf.h>

#include "agent/capture/bpf/extension.h"
#include "agent/capture/bpf/requests.h"
#include "agent/resources/cgroup.h"

#include "agent/bpf/block.skel.h"

/* Whatever ends a request comes before what begins one. */
static const char *const probes[] = {"block_ends", "block_merged", "block_issued", "block_begins",
                                     NULL};

struct member {
    uint64_t process; /* its key */
    uint64_t cgroup;  /* zero unless it is the guest's own */
};

struct block {
    struct request_probes requests;
    struct member *members; /* one for each guest */
};

static void close_block(void *state)
{
    struct block *block = state;
    arrfree(block->members);
    request_probes_clear(&block->requests);
    free(block);
}

static void *open_block(const struct capture_context *context, struct error *error)
{
    struct block_bpf *skeleton = block_bpf__open();
    if (!programs_are_open(skeleton, error))
        return NULL;
    struct block *block = NEW(struct block);
    block->requests =
        (struct request_probes){context, EVENT_BLOCK, .programs = PROGRAMS_OF(skeleton)};
    bpf_map__set_max_entries(skeleton->maps.cgroups, context->settings->max_vcpus);
    if (request_probes_load(&block->requests, error) &&
        programs_attach(&block->requests.programs, probes, error))
        return block;
    close_block(block);
    return NULL;
}

/* A guest that joins another's cgroup makes it nobody's. */
static struct member admit(int table, const struct guest *guest, uint64_t process)
{
    bool is_own = false;
    uint64_t cgroup = guest->in_proc ? cgroup_find_io(guest->facts.pid, &is_own) : 0;
    if (is_own && bpf_map_update_elem(table, &cgroup, &process, BPF_ANY) == 0)
        return (struct member){process, cgroup};
    if (cgroup)
        bpf_map_delete_elem(table, &cgroup);
    return (struct member){process, 0};
}

static void follow_guests(struct block *block)
{
    const struct guests *guests = block->requests.context->guests;
    int table = programs_map(&block->requests.programs, "cgroups");
    SCOPED(intern_table_clear) struct intern_table known = {0};
    for (size_t index = arrlenu(block->members); index--;) {
        const struct member *member = &block->members[index];
        if (guests_find(guests, member->process)) {
            intern_table_add(&known, &member->process, sizeof member->process);
            continue;
        }
        uint64_t owner; /* a guest that was restarted may have taken the cgroup over */
        if (bpf_map_lookup_elem(table, &member->cgroup, &owner) == 0 && owner == member->process)
            bpf_map_delete_elem(table, &member->cgroup);
        arrdelswap(block->members, index);
    }
    SCOPED(scoped_array) const struct guest **current = guests_current(guests);
    array_each(guest, current) {
        uint64_t process = guest_key((*guest)->process);
        if (!intern_table_has(&known, &process, sizeof process))
            arrput(block->members, admit(table, *guest, process));
    }
}

static void collect_block(void *state, struct vcpus *vcpus, struct boundary boundary)
{
    struct block *block = state;
    request_probes_collect(&block->requests, vcpus, boundary);
    follow_guests(block);
}

const struct extension block_extension = {PROBES_BLOCK, open_block, collect_block, close_block};
