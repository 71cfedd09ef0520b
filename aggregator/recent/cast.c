#include "aggregator/recent/cast.h"

#include <string.h>

#include "common/base/order.h"
#include "common/model/message.h"

static int compare_guests(const void *left, const void *right, void *guests)
{
    const Wire__Guest *one = ((const Wire__Guest **)guests)[*(const uint32_t *)left];
    const Wire__Guest *other = ((const Wire__Guest **)guests)[*(const uint32_t *)right];
    return COMPARE(one->pid, other->pid);
}

static int compare_vcpus(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint32_t));
}

uint32_t member_vcpu(const struct member *member, size_t index)
{
    uint32_t vcpu;
    memcpy(&vcpu, member->encoding + member->facts_bytes + index * sizeof vcpu, sizeof vcpu);
    return vcpu;
}

static struct member *member_new(const void *facts, uint32_t pid)
{
    struct member *member = NEW(struct member);
    message_pack(facts, &member->encoding);
    *member = (struct member){1, member->encoding, arrlenu(member->encoding), .pid = pid};
    return member;
}

static void member_add_vcpu(struct member *member, uint32_t vcpu)
{
    buffer_append(&member->encoding, &vcpu, sizeof vcpu);
    member->vcpu_count++;
}

static bool has_vcpus(const struct cast *cast, const struct presence *vcpus)
{
    return arrlen(cast->vcpus) == arrlen(vcpus) &&
           (!arrlen(vcpus) || memcmp(cast->vcpus, vcpus, arrlenu(vcpus) * sizeof *vcpus) == 0);
}

struct cast *cast_new(const struct interval *interval, const struct presence *vcpus,
                      struct cast *last)
{
    if (last && interval_has_cast(interval, last->source) && has_vcpus(last, vcpus)) {
        last->uses++;
        return last;
    }
    size_t count = interval->guest_count;
    SCOPED(scoped_free) uint32_t *order = memory_zeroed(count + 1, sizeof *order);
    for (uint32_t index = 0; index < count; index++)
        order[index] = index;
    qsort_r(order, count, sizeof *order, compare_guests, (void *)interval->guests);
    struct cast *cast = NEW(struct cast);
    uint32_t *places = memory_zeroed(count, sizeof *places);
    *cast =
        (struct cast){1, member_new(interval->host, 0), .source = interval->cast, .places = places};
    for (uint32_t place = 0; place < count; place++) {
        const Wire__Guest *guest = interval->guests[order[place]];
        arrput(cast->members, member_new(guest, guest->pid));
        places[order[place]] = place;
    }
    array_each(vcpu, vcpus)
        arrput(cast->vcpus, *vcpu);
    array_each(vcpu, vcpus)
        if (cast->members && vcpu->vcpu != NONE)
            member_add_vcpu(cast->members[places[vcpu->guest]], vcpu->vcpu);
    array_each(member, cast->members) {
        if ((*member)->vcpu_count > 1)
            qsort((*member)->encoding + (*member)->facts_bytes, (*member)->vcpu_count,
                  sizeof(uint32_t), compare_vcpus);
        cast->bytes += sizeof **member + arrcap((*member)->encoding);
    }
    return cast;
}

void member_release(struct member *member)
{
    if (!member || --member->uses)
        return;
    arrfree(member->encoding);
    message_free(member->facts);
    free(member);
}

void cast_release(struct cast *cast)
{
    if (!cast || --cast->uses)
        return;
    array_each(member, cast->members)
        member_release(*member);
    arrfree(cast->members);
    arrfree(cast->guests);
    member_release(cast->host);
    arrfree(cast->vcpus);
    free(cast->places);
    free(cast);
}

static bool are_equal(const uint8_t *one, const uint8_t *other)
{
    return arrlenu(one) == arrlenu(other) && (!arrlen(one) || !memcmp(one, other, arrlenu(one)));
}

bool cast_has_same_host(const struct cast *cast, const struct cast *other)
{
    return cast->host == other->host || are_equal(cast->host->encoding, other->host->encoding);
}

/* Returns how many it has found in `other`. */
static size_t share_members(struct cast *cast, const struct cast *other)
{
    size_t shared = 0;
    size_t next = 0;
    array_each(own, cast->members) {
        while (next < arrlenu(other->members) && other->members[next]->pid < (*own)->pid)
            next++;
        struct member *known = next < arrlenu(other->members) ? other->members[next] : NULL;
        if (!known || known->facts_bytes != (*own)->facts_bytes ||
            !are_equal(known->encoding, (*own)->encoding))
            continue;
        member_release(*own);
        *own = known;
        known->uses++;
        next++;
        shared++;
    }
    return shared;
}

static void unpack_member(struct member *member, const ProtobufCMessageDescriptor *type)
{
    if (member->facts)
        return;
    member->facts = message_unpack(type, (struct bytes){member->encoding, member->facts_bytes},
                                   SIZE_MAX, &(struct error){0});
    member->bytes = sizeof *member + arrcap(member->encoding) + message_footprint(member->facts);
    if (type == &wire__guest__descriptor)
        member->identity = guest_uuid_hash(((const Wire__Guest *)member->facts)->uuid);
}

static void unpack(struct cast *cast)
{
    unpack_member(cast->host, &wire__host__descriptor);
    cast->bytes = sizeof *cast + cast->host->bytes + arrcap(cast->vcpus) * sizeof *cast->vcpus;
    array_each(member, cast->members) {
        unpack_member(*member, &wire__guest__descriptor);
        arrput(cast->guests, (*member)->facts);
        cast->bytes += (*member)->bytes;
    }
}

struct member *member_new_pool(void)
{
    struct member *pool = member_new(&(Wire__Guest)WIRE__GUEST__INIT, 0);
    member_add_vcpu(pool, 0);
    unpack_member(pool, &wire__guest__descriptor);
    return pool;
}

#define SWAP(one, other, field)                                                                    \
    ({                                                                                             \
        __typeof__((one)->field) kept = (one)->field;                                              \
        (one)->field = (other)->field;                                                             \
        (other)->field = kept;                                                                     \
    })

struct cast *cast_adopt(struct cast *cast, struct cast *other, int64_t number)
{
    if (cast->number)
        return cast;
    if (other && share_members(cast, other) == arrlenu(other->members) &&
        arrlenu(cast->members) == arrlenu(other->members) && other->number &&
        cast_has_same_host(cast, other)) {
        other->source = cast->source;
        SWAP(cast, other, vcpus);
        SWAP(cast, other, places);
        cast_release(cast);
        other->uses++;
        return other;
    }
    unpack(cast);
    cast->number = number;
    return cast;
}

struct cast *cast_of_members(const struct cast *other, struct member *const *members)
{
    struct cast *cast = NEW(struct cast);
    *cast = (struct cast){1, .host = other->host};
    cast->host->uses++;
    array_each(member, members) {
        (*member)->uses++;
        arrput(cast->members, *member);
    }
    unpack(cast);
    return cast;
}
