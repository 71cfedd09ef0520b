#include "agent/capture/bpf/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/text.h"

#include "agent/bpf/preemption.skel.h"

bool types_find_kernel(struct error *error)
{
    return access("/sys/kernel/btf/vmlinux", F_OK) == 0 || FAIL(error, "the kernel has no BTF");
}

/* A module that is built in has no initstate, and its types are the kernel's. */
bool types_find_module(enum isa isa, struct error *error)
{
    const char *name = isa == ISA_INTEL ? "kvm_intel" : "kvm_amd";
    SCOPED(scoped_free) char *state = file_text("/sys/module/%s/initstate", name);
    SCOPED(scoped_free) char *path = text_format("/sys/kernel/btf/%s", name);
    return !state || access(path, F_OK) == 0 || FAIL(error, "the %s module has no BTF", name);
}

int programs_map(const struct programs *programs, const char *name)
{
    return bpf_object__find_map_fd_by_name(programs->object, name);
}

void programs_resize(const struct programs *programs, const char *map, uint32_t entries)
{
    bpf_map__set_max_entries(bpf_object__find_map_by_name(programs->object, map), entries);
}

struct bpf_link *programs_link(struct programs *programs, const char *name, const char *map,
                               struct error *error)
{
    const struct bpf_program *program = bpf_object__find_program_by_name(programs->object, name);
    struct bpf_link *link =
        map ? program_attach_to_map(program, bpf_object__find_map_by_name(programs->object, map))
            : bpf_program__attach(program);
    if (link)
        arrput(programs->links, link);
    else
        error_set_errno(error, "cannot attach the %s probe", name);
    return link;
}

bool programs_attach(struct programs *programs, const char *const *names, struct error *error)
{
    while (*names && programs_link(programs, *names, NULL, error))
        names++;
    return !*names;
}

void programs_clear(struct programs *programs)
{
    array_each(link, programs->links)
        bpf_link__destroy(*link);
    arrfree(programs->links);
    bpf_object__destroy_skeleton(programs->skeleton);
    free(programs->generated);
}

bool programs_fail(struct error *error)
{
    /* From the verifier, EACCES says nothing about privileges. */
    if (errno == EPERM)
        return FAIL_ERRNO(error, "BPF is not allowed");
    return FAIL(error, "the kernel refused the BPF programs, and --verbose shows why");
}

bool programs_ask_preemption(bool *raw_is_preemptible, struct error *error)
{
    struct preemption_bpf *skeleton = preemption_bpf__open_and_load();
    bool is_attached = (skeleton && preemption_bpf__attach(skeleton) == 0) || programs_fail(error);
    if (is_attached) {
        waitpid(getpid(), NULL, WNOHANG); /* which fails, once it has fired the tracepoint */
        *raw_is_preemptible = skeleton->bss->is_preemptible;
    }
    preemption_bpf__destroy(skeleton);
    return is_attached;
}

/* The map hands each CPU its free entries in batches, and evicts once the batches are gone. */
uint32_t lru_map_size(uint32_t entries)
{
    enum { BATCH = 128 };
    return entries + BATCH * libbpf_num_possible_cpus();
}

uint64_t program_misses(const struct bpf_program *program)
{
    struct bpf_prog_info facts = {0};
    bpf_obj_get_info_by_fd(bpf_program__fd(program), &facts, &(uint32_t){sizeof facts});
    return facts.recursion_misses;
}

uint64_t programs_misses(const struct bpf_object *object)
{
    uint64_t misses = 0;
    struct bpf_program *program;
    bpf_object__for_each_program(program, object)
    {
        misses += program_misses(program);
    }
    return misses;
}

/* libbpf refuses options whose padding is not zero, which an initializer does not promise. */
#define CLEAR_OPTIONS(options)                                                                     \
    (memset(&(options), 0, sizeof(options)), (options).sz = sizeof(options))

bool program_call(const struct bpf_program *program, uint64_t argument)
{
    struct bpf_test_run_opts options;
    CLEAR_OPTIONS(options);
    options.ctx_in = &argument;
    options.ctx_size_in = sizeof argument;
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 && options.retval == 0;
}

struct bpf_link *program_attach_to_map(const struct bpf_program *program, const struct bpf_map *map)
{
    union bpf_iter_link_info table;
    memset(&table, 0, sizeof table);
    table.map.map_fd = bpf_map__fd(map);
    struct bpf_iter_attach_opts options;
    CLEAR_OPTIONS(options);
    options.link_info = &table;
    options.link_info_len = sizeof table;
    return bpf_program__attach_iter(program, &options);
}

/* After a million visits without output, the kernel asks for another read. */
bool program_list(const struct bpf_link *iterator, uint8_t **buffer)
{
    SCOPED(scoped_close) int walk = bpf_iter_create(bpf_link__fd(iterator));
    uint8_t part[32768];
    while (walk >= 0) {
        ssize_t size = read(walk, part, sizeof part);
        if (size == 0)
            return true;
        if (size > 0)
            buffer_append(buffer, part, size);
        else if (errno != EAGAIN && errno != EINTR)
            break;
    }
    return false;
}

bool program_iterate(const struct bpf_link *iterator)
{
    SCOPED(scoped_array) uint8_t *nothing = NULL;
    return program_list(iterator, &nothing);
}
