/* Keeps a query within its memory and its limits, and finds the host that takes the most. */
#include "aggregator/query/cost.h"
#include "aggregator/query/label.h"
#include "aggregator/query/parts.h"
#include "common/base/excess.h"

enum { LIMIT_GUESTS = 1000000, LIMIT_TEXTS = 1000000, LIMIT_TEXTS_BYTES = 64 << 20 };

/* Besides the roster's `held_bytes`. */
static size_t further_bytes(const struct query *query)
{
    return cost_of_sums(&query->roster, query->tables) + filter_held_bytes(query->filter) +
           arrlenu(query->excerpt.writer.output) +
           arrlenu(query->pooling.identities) * sizeof(uint64_t);
}

bool query_check_memory(const struct query *query, struct error *error)
{
    return cost_check(&query->roster, further_bytes(query), error);
}

double query_strain(const struct query *query)
{
    const struct roster *roster = &query->roster;
    double strain =
        (double)(roster->held_bytes + further_bytes(query)) / (double)roster->memory_limit +
        (double)arrlenu(roster->guests) / LIMIT_GUESTS +
        (double)intern_table_size(&roster->texts) / LIMIT_TEXTS +
        (double)roster->text_bytes / LIMIT_TEXTS_BYTES;
    array_each(table, query->tables)
        strain += table_strain(table);
    return strain;
}

bool query_blame(struct query *query, struct error *error)
{
    const struct host *hosts = query->roster.hosts;
    struct uses uses = {0};
    array_each(host, hosts)
        uses_add(&uses, host - hosts, host->strain);
    if ((arrlen(hosts) < 2 && !filter_names_hosts(query->filter)) || !uses_have_excess(&uses, 1))
        return false;
    query->excess_host = host_name(hosts[uses.largest_host].facts);
    return FAIL_CONTEXT(error, "host %s takes the most", query->excess_host);
}

const char *query_excess_host(const struct query *query)
{
    return query->excess_host;
}

void query_limit_memory(struct query *query, size_t bytes)
{
    query->roster.memory_limit = bytes;
}

bool query_check_limits(const struct query *query, struct error *error)
{
    const struct roster *roster = &query->roster;
    if (arrlenu(roster->guests) > LIMIT_GUESTS || intern_table_size(&roster->texts) > LIMIT_TEXTS ||
        roster->text_bytes > LIMIT_TEXTS_BYTES)
        return FAIL(error,
                    "the query is over the limit of %d guests, %d keys or %d bytes of keys; "
                    "shorten the window or name a host",
                    LIMIT_GUESTS, LIMIT_TEXTS, LIMIT_TEXTS_BYTES);
    array_each(table, query->tables)
        if (!table_check_size(table, error))
            return false;
    return true;
}
