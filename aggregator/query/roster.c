#include "aggregator/query/roster.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "aggregator/query/lineage.h"
#include "common/model/message.h"
#include "common/model/row.h"

enum { RUN_BYTES = 192 }; /* with its place in the intern table and the heads of its arrays */

/* Facts seldom change, and comparing them is far cheaper than copying. */
static bool same_labels(Wire__Label *const *left, Wire__Label *const *right, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (strcmp(left[index]->name, right[index]->name) != 0 ||
            strcmp(left[index]->value, right[index]->value) != 0)
            return false;
    return true;
}

static bool same_setup(const Wire__Setup *left, const Wire__Setup *right)
{
    if (!left || !right)
        return left == right;
    return left->vcpus_configured == right->vcpus_configured && left->hpet == right->hpet &&
           left->cpu_pm == right->cpu_pm && strcmp(left->platform, right->platform) == 0 &&
           strcmp(left->vmm, right->vmm) == 0 && strcmp(left->vcpu_model, right->vcpu_model) == 0 &&
           strcmp(left->vcpu_flags, right->vcpu_flags) == 0 &&
           strcmp(left->disks, right->disks) == 0 && strcmp(left->networks, right->networks) == 0 &&
           strcmp(left->serials, right->serials) == 0 &&
           strcmp(left->machine, right->machine) == 0 && left->passthrough == right->passthrough;
}

static bool same_tuning(const Wire__Tuning *left, const Wire__Tuning *right)
{
    if (!left || !right)
        return left == right;
    return left->cpu_weight == right->cpu_weight &&
           left->cpu_quota_millicores == right->cpu_quota_millicores &&
           strcmp(left->pinned_cpus, right->pinned_cpus) == 0 &&
           strcmp(left->apicv_inhibits, right->apicv_inhibits) == 0;
}

static bool same_guest(const struct roster *roster, const Wire__Guest *left,
                       const Wire__Guest *right)
{
    if (strcmp(left->name, right->name) != 0 || strcmp(left->uuid, right->uuid) != 0)
        return false;
    return roster->keeps_only_names ||
           (left->idles_in_guest == right->idles_in_guest &&
            same_setup(left->setup, right->setup) && same_tuning(left->tuning, right->tuning) &&
            left->n_labels == right->n_labels &&
            same_labels(left->labels, right->labels, left->n_labels));
}

void *roster_keep_facts(struct roster *roster, void *former, const void *facts)
{
    roster->held_bytes += message_footprint(facts) - (former ? message_footprint(former) : 0);
    message_free(former);
    return message_copy(facts);
}

uint32_t roster_host(struct roster *roster, const Wire__Host *facts, int64_t cast, int64_t as_of_ns)
{
    uint32_t number = intern_table_add_text(&roster->host_names, host_name(facts));
    if (number == arrlenu(roster->hosts))
        arrput(roster->hosts, ((struct host){.first_ns = INT64_MAX}));
    struct host *host = &roster->hosts[number];
    if (host->facts && as_of_ns <= host->facts_ns)
        return number;
    if (!cast || cast != host->facts_cast)
        host->facts = roster_keep_facts(roster, host->facts, facts);
    host->facts_cast = cast;
    host->facts_ns = as_of_ns;
    return number;
}

static size_t names_bytes(const Wire__Guest *facts)
{
    return sizeof *facts + strlen(facts->name) + strlen(facts->uuid) + 2;
}

/* A long window meets very many guests, and a whole message is slow to copy and to free. */
static Wire__Guest *keep_guest(struct roster *roster, const Wire__Guest *facts)
{
    if (!roster->keeps_only_names)
        return roster_keep_facts(roster, NULL, facts);
    size_t bytes = names_bytes(facts);
    roster->held_bytes += bytes;
    Wire__Guest *copy = memory_resize(NULL, bytes);
    *copy = (Wire__Guest)WIRE__GUEST__INIT;
    copy->pid = facts->pid;
    copy->name = (char *)(copy + 1);
    copy->uuid = stpcpy(copy->name, facts->name) + 1;
    stpcpy(copy->uuid, facts->uuid);
    return copy;
}

static void drop_facts(struct roster *roster, const struct guest *guest)
{
    if (guest->is_borrowed)
        return;
    bool is_bare = roster->keeps_only_names;
    roster->held_bytes -= is_bare ? names_bytes(guest->facts) : message_footprint(guest->facts);
    (is_bare ? free : message_free)(guest->facts);
}

static uint32_t number_guest(struct roster *roster, uint32_t host, const struct interval *interval,
                             uint64_t boot_hash, const Wire__Guest *facts, bool borrows)
{
    uint64_t hash = guest_incarnation_in(boot_hash, facts);
    /* With the host's number beside the hash, no host can pass its rows off as another's. */
    uint64_t identity[] = {host, hash};
    uint32_t number = intern_table_add(&roster->incarnations, identity, sizeof identity);
    if (number == arrlenu(roster->guests)) {
        Wire__Guest *copy = borrows ? (Wire__Guest *)facts : keep_guest(roster, facts);
        struct guest fresh = {hash,
                              guest_uuid_hash(facts->uuid),
                              copy,
                              interval->start_ns,
                              interval->cast,
                              borrows,
                              .host = host,
                              .cluster = NONE,
                              .namespace = NONE,
                              .seen.start_ns = INT64_MAX};
        fresh.is_outranked =
            ranking_is_made(&roster->ranking) && !ranking_has(&roster->ranking, hash);
        arrput(roster->guests, fresh);
    }
    struct guest *guest = &roster->guests[number];
    if (guest->cluster == NONE && *facts->uuid) {
        guest->cluster = roster_text(roster, label_value(interval->host, facts, "cluster") ?: "");
        guest->namespace =
            roster_text(roster, label_find(facts->labels, facts->n_labels, "namespace"));
    }
    return number;
}

static void note_guest(struct roster *roster, struct guest *guest, const struct interval *interval,
                       const Wire__Guest *facts, struct span seen)
{
    guest->seen.start_ns = MIN(guest->seen.start_ns, seen.start_ns);
    guest->seen.end_ns = MAX(guest->seen.end_ns, seen.end_ns);
    guest->longest_ns = MAX(guest->longest_ns, (int64_t)interval_longest_ns(interval));
    if (interval->is_ranked)
        guest->ranked_as = MAX(guest->ranked_as, *facts->uuid ? RANKED_BY_UUID : RANKED_ALONE);
    if (interval->start_ns <= guest->facts_ns)
        return;
    if (!interval_has_cast(interval, guest->facts_cast) &&
        !same_guest(roster, guest->facts, facts)) {
        drop_facts(roster, guest);
        guest->facts = keep_guest(roster, facts);
        guest->uuid_hash = guest_uuid_hash(facts->uuid);
        guest->is_borrowed = false;
    }
    guest->facts_cast = interval->cast;
    guest->facts_ns = interval->start_ns;
}

/* No guest's hash is zero, so the pool is found under that. */
uint32_t roster_pool(struct roster *roster, uint32_t host, struct span seen)
{
    static Wire__Guest nameless = WIRE__GUEST__INIT;
    uint64_t identity[] = {host, 0};
    uint32_t number = intern_table_add(&roster->incarnations, identity, sizeof identity);
    if (number == arrlenu(roster->guests))
        arrput(roster->guests, ((struct guest){.incarnation = host + 1,
                                               .facts = &nameless,
                                               .is_borrowed = true,
                                               .is_pool = true,
                                               .host = host,
                                               .cluster = NONE,
                                               .namespace = NONE,
                                               .seen = seen}));
    return number;
}

void roster_guests(struct roster *roster, uint32_t number, const struct interval *interval,
                   const struct contents *contents, const struct digest_view *digest)
{
    struct span whole = {interval->start_ns, interval_end_ns(interval)};
    struct host *host = &roster->hosts[number];
    if (!interval_has_cast(interval, host->cast)) {
        host->cast = interval->cast;
        array_reset(host->guests);
        uint64_t boot_hash = host_boot_hash(host_name(interval->host), interval->host);
        for (size_t index = 0; index < interval->guest_count; index++)
            arrput(host->guests, digest && digest->pooled.guests && !index
                                     ? roster_pool(roster, number, whole)
                                     : number_guest(roster, number, interval, boot_hash,
                                                    interval->guests[index], digest));
    }

    /* A rollup says when each vCPU came and went. */
    SCOPED(scoped_free) struct span *seen = memory_zeroed(interval->guest_count + 1, sizeof *seen);
    array_each(vcpu, contents->vcpus) {
        struct span *span = &seen[vcpu->guest];
        int64_t start_ns = whole.start_ns + (int64_t)vcpu->late_ns;
        span->start_ns = span->end_ns ? MIN(span->start_ns, start_ns) : start_ns;
        span->end_ns = MAX(span->end_ns, whole.end_ns - (int64_t)vcpu->early_ns);
    }
    for (size_t index = 0; index < interval->guest_count; index++)
        note_guest(roster, &roster->guests[host->guests[index]], interval, interval->guests[index],
                   seen[index].end_ns ? seen[index] : whole);
}

static uint32_t add_to_pool(struct roster *roster, const struct guest *guest)
{
    uint32_t number = roster_pool(roster, guest->host, guest->seen);
    struct span *seen = &roster->guests[number].seen;
    *seen = (struct span){MAX(seen->start_ns, guest->seen.start_ns),
                          MIN(seen->end_ns, guest->seen.end_ns)};
    roster->guests[number].unranked = MAX(roster->guests[number].unranked, guest->unranked);
    drop_facts(roster, guest);
    return number;
}

uint32_t *roster_pool_guests(struct roster *roster, const bool *goes)
{
    SCOPED(scoped_array) struct guest *former = roster->guests;
    roster->guests = NULL;
    intern_table_clear(&roster->incarnations);
    uint32_t *numbers = NULL;
    array_each(guest, former) {
        if (goes[guest - former] || guest->is_pool) {
            arrput(numbers, add_to_pool(roster, guest));
            continue;
        }
        uint64_t identity[] = {guest->host, guest->incarnation};
        arrput(numbers, intern_table_add(&roster->incarnations, identity, sizeof identity));
        arrput(roster->guests, *guest);
    }
    array_each(host, roster->hosts)
        host->cast = 0;
    return numbers;
}

uint32_t roster_text(struct roster *roster, const char *text)
{
    if (!text)
        return NONE;
    uint32_t fresh = intern_table_size(&roster->texts);
    uint32_t number = intern_table_add_text(&roster->texts, text);
    if (number == fresh)
        roster->text_bytes += strlen(text);
    return number;
}

const char *roster_text_of(const struct roster *roster, uint32_t number)
{
    return number == NONE ? NULL : intern_table_key(&roster->texts, number);
}

void roster_link(struct roster *roster)
{
    SCOPED(scoped_array) struct sighting *sightings = NULL;
    array_each(guest, roster->guests) {
        const Wire__Guest *facts = guest->facts;
        struct sighting sighting = {facts->uuid,
                                    guest->uuid_hash,
                                    roster_text_of(roster, guest->cluster),
                                    roster_text_of(roster, guest->namespace),
                                    facts->name,
                                    guest->seen,
                                    .blur_ns = guest->longest_ns};
        arrput(sightings, sighting);
    }
    lineage_link(sightings, arrlenu(sightings));
    for (size_t number = 0; number < arrlenu(sightings); number++) {
        roster->guests[number].first = sightings[number].first;
        roster->guests[number].previous = sightings[number].previous;
    }
}

static void host_clear(struct host *host)
{
    message_free(host->facts);
    intern_table_clear(&host->run_numbers);
    array_each(run, host->runs) {
        arrfree(run->sequences);
        arrfree(run->lost_sequences);
        arrfree(run->measured);
    }
    arrfree(host->runs);
    arrfree(host->guests);
    array_each(era, host->eras)
        message_free(era->facts);
    arrfree(host->eras);
    arrfree(host->reported);
    arrfree(host->measured);
    for (size_t kind = 0; kind < GAP_KINDS; kind++)
        arrfree(host->declared[kind]);
}

void roster_clear(struct roster *roster)
{
    array_each(host, roster->hosts)
        host_clear(host);
    array_each(guest, roster->guests)
        drop_facts(roster, guest);
    arrfree(roster->hosts);
    arrfree(roster->guests);
    intern_table_clear(&roster->host_names);
    intern_table_clear(&roster->incarnations);
    intern_table_clear(&roster->texts);
    intern_table_clear(&roster->ranking.leaders);
}

static void add_range(struct roster *roster, struct range **set, struct range added, int64_t slack)
{
    size_t room = arrcap(*set);
    ranges_add(set, added, slack);
    roster->held_bytes += (arrcap(*set) - room) * sizeof added;
}

bool host_note_interval(struct roster *roster, struct host *host, const struct interval *interval)
{
    uint32_t number = intern_table_add(&host->run_numbers, &interval->run, sizeof interval->run);
    if (number == arrlenu(host->runs)) {
        arrput(host->runs, (struct run){0});
        roster->held_bytes += RUN_BYTES;
    }
    struct run *run = &host->runs[number];
    struct range numbers = {(int64_t)interval->sequence,
                            (int64_t)interval_last_sequence(interval) + 1, 0};
    int64_t known = ranges_length(run->sequences, numbers.start, numbers.end);
    bool is_known = known == numbers.end - numbers.start;
    roster->has_skipped_part |= interval->probes && known && !is_known;
    if (interval->probes ? known > 0
                         : is_known || ranges_contain(run->lost_sequences, numbers.start))
        return false;
    add_range(roster, interval->probes ? &run->sequences : &run->lost_sequences, numbers, 0);

    struct range span = {interval->start_ns, interval_end_ns(interval), 0};
    add_range(roster, &host->reported, span, JITTER_NS);
    if (interval->probes) {
        add_range(roster, &run->measured, span, JITTER_NS);
        add_range(roster, &host->measured, span, JITTER_NS);
        host->latest_ns = MAX(host->latest_ns, span.end);
        host->longest_ns = MAX(host->longest_ns, (int64_t)interval_longest_ns(interval));
    }
    for (size_t index = 0; index < interval->gap_count; index++) {
        const Wire__Gap *gap = interval->gaps[index];
        struct range lacking = gap->end_ns ? (struct range){gap->start_ns, gap->end_ns, 0} : span;
        lacking.count = gap->count;
        add_range(roster, &host->declared[(unsigned)gap->kind < GAP_KINDS ? gap->kind : 0], lacking,
                  JITTER_NS);
    }
    return true;
}

int64_t host_edge_ns(const struct host *host)
{
    return host->reported ? JITTER_NS + MAX(host->longest_ns / 2, host->overhang_ns) : 0;
}

int64_t host_grace_ns(const struct host *host)
{
    return DELIVERY_NS + host->delay_ns +
           2 * MAX(MAX(host->longest_ns, host->host_status.interval_ns), NS_PER_SECOND);
}

struct span host_expected(const struct roster *roster, const struct host *host)
{
    int64_t end_ns = MIN(roster->window.end_ns, roster->now_ns);
    return (struct span){MAX(roster->window.start_ns, host->first_ns),
                         host->recording_end_ns ? MIN(end_ns, host->recording_end_ns) : end_ns};
}

bool host_is_silent(const struct roster *roster, const struct host *host)
{
    /* A window that is too short to hold an interval says nothing against the host. */
    int64_t heard_ns = host->latest_ns ? host->latest_ns : roster->window.start_ns;
    if (host->is_left_out)
        heard_ns = host->last_ns;
    int64_t end_ns = host_expected(roster, host).end_ns;
    return end_ns - MIN(heard_ns, host->last_ns) > host_grace_ns(host);
}
