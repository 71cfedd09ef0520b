/* What the agent does alike with the programs and maps of every BPF object. */
#pragma once

#include <bpf/libbpf.h>

#include "common/base/error.h"
#include "common/samples/keys.h"

/* Whether the kernel describes its types in BTF. BPF needs the kernel's own, and raw tracepoints
 * need those of KVM's module too. */
bool types_find_kernel(struct error *error);
bool types_find_module(enum isa isa, struct error *error);

/* A generated skeleton, for code that several probe sets share and that goes by names. */
struct programs {
    void *generated;
    struct bpf_object_skeleton *skeleton;
    struct bpf_object *object;
    void *control; /* the variable of that name */
    struct bpf_link **links;
};

#define PROGRAMS_OF(opened)                                                                        \
    ((struct programs){opened, (opened)->skeleton, (opened)->obj, (void *)&(opened)->bss->control, \
                       NULL})

/* Takes the result of opening a skeleton. */
static inline bool programs_are_open(const void *generated, struct error *error)
{
    return generated || FAIL_ERRNO(error, "cannot open the BPF programs");
}

int programs_map(const struct programs *programs, const char *name);
void programs_resize(const struct programs *programs, const char *map, uint32_t entries);
/* Attaches the probes of a list that ends with NULL, in its order. */
bool programs_attach(struct programs *programs, const char *const *names, struct error *error);
/* Attaches one, which iterates over `map` unless that is NULL. Returns NULL if that fails. */
struct bpf_link *programs_link(struct programs *programs, const char *name, const char *map,
                               struct error *error);
/* Detaches and frees everything. */
void programs_clear(struct programs *programs);

/* Explains a failed load from errno, and returns false. */
bool programs_fail(struct error *error);

/* Asks the kernel whether a raw tracepoint's program can be preempted. */
bool programs_ask_preemption(bool *raw_is_preemptible, struct error *error);

/* The size of an LRU map that keeps `entries` on this host. */
uint32_t lru_map_size(uint32_t entries);

/* How often the kernel has skipped a program, as far as it counts that. */
uint64_t program_misses(const struct bpf_program *program);
uint64_t programs_misses(const struct bpf_object *object);

/* Runs a raw tracepoint's program on one argument. Returns whether it ran and returned zero. */
bool program_call(const struct bpf_program *program, uint64_t argument);

/* Attaches an iterator's program to a map, or returns NULL with errno set. */
struct bpf_link *program_attach_to_map(const struct bpf_program *program,
                                       const struct bpf_map *map);
/* Runs an iterator's program over all that it visits, or returns false with errno set. */
bool program_iterate(const struct bpf_link *iterator);
/* The same, and appends what the program writes to a buffer. */
bool program_list(const struct bpf_link *iterator, uint8_t **buffer);
