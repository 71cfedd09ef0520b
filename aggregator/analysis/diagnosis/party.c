#include "aggregator/analysis/diagnosis/party.h"

#include <string.h>

#include "aggregator/query/filter.h"
#include "common/base/memory.h"
#include "common/base/message_literal.h"

static void add_host(struct party *party, char *name)
{
    array_each(host, party->hosts)
        if (strcmp(*host, name) == 0)
            return;
    arrput(party->hosts, name);
}

void party_add(struct party *party, const Wire__Row *row)
{
    if (row->has_pid)
        arrput(party->pids, row->pid);
    add_host(party, row->host);
}

void party_add_all_runs(struct party *party, const Wire__Row *guest)
{
    arrput(party->uuids, guest->uuid);
    add_host(party, guest->host);
}

void party_clear(struct party *party)
{
    arrfree(party->hosts);
    arrfree(party->pids);
    arrfree(party->uuids);
}

Wire__Filter party_filter(const struct party *party, const Wire__Filter *user)
{
    Wire__Filter filter =
        *MESSAGE(Filter, filter, .hosts = party->hosts, .n_hosts = arrlenu(party->hosts),
                 .pids = party->pids, .n_pids = arrlenu(party->pids), .guests = party->uuids,
                 .n_guests = arrlenu(party->uuids));
    if (user && party->pids) {
        filter.vcpus = user->vcpus;
        filter.n_vcpus = user->n_vcpus;
    }
    if (filter.n_hosts + filter.n_pids + filter.n_guests + filter.n_vcpus > LIMIT_FILTER_ENTRIES)
        filter.n_pids = filter.n_guests = 0;
    if (filter.n_hosts + filter.n_vcpus > LIMIT_FILTER_ENTRIES)
        filter.n_hosts = 0;
    return filter;
}
