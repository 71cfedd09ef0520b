/* Who was there in a digest: a host and its guests. Digests that follow each other share a cast, or
 * where guests come and go, the members that they have in common. Any thread may release one. */
#pragma once

#include <stdatomic.h>

#include "common/model/columns.h"

/* A guest with one set of facts and vCPUs, or the host. */
struct member {
    atomic_uint uses;
    uint8_t *encoding; /* of the facts, and then of the vCPUs */
    size_t facts_bytes;
    uint32_t pid;
    uint32_t vcpu_count;
    void *facts;       /* NULL until it is adopted */
    uint64_t identity; /* then, the guest_uuid_hash() of its UUID */
    size_t bytes;
};

struct cast {
    atomic_uint uses;
    struct member *host;
    struct member **members;
    /* Set by cast_adopt(). */
    const Wire__Guest **guests; /* the members' facts */
    int64_t number;             /* as in struct interval */
    size_t bytes;
    /* Of the last interval that had it, for the thread that makes digests. */
    int64_t source;
    struct presence *vcpus;
    uint32_t *places; /* of the interval's guests among the members */
};

/* Its members are in order of pid. If the interval surely has the cast `last`, that is returned. */
struct cast *cast_new(const struct interval *interval, const struct presence *vcpus,
                      struct cast *last);
/* Takes the cast over, and returns `other` in its place if they are the same. If not, it gets that
 * number, and shares what it can. `other` may be NULL. */
struct cast *cast_adopt(struct cast *cast, struct cast *other, int64_t number);
/* Has the host of `other`, and these members, which are a growable array. */
struct cast *cast_of_members(const struct cast *other, struct member *const *members);
void cast_release(struct cast *cast);

bool cast_has_same_host(const struct cast *cast, const struct cast *other);
/* A guest without a name, and with one vCPU. */
struct member *member_new_pool(void);
void member_release(struct member *member);

uint32_t member_vcpu(const struct member *member, size_t index);
