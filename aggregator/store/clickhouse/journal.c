/* The journal, and its lock. To take that, an aggregator writes a claim and then reads all claims.
 * Of two that do so at once, at least one sees the other's, and gives way. A claim whose version is
 * odd holds, until its lease is over.
 *
 * Any replica may take a write, and the others get it later. So all of them are read, and an entry
 * is written to each, in case the one that took it dies first. */
#include <inttypes.h>
#include <unistd.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/order.h"
#include "common/base/text.h"

enum { TIMEOUT_MS = 10000, LEASE_SECONDS = 40, LONGEST_PAUSE_US = 100000 };

#define PATIENCE_NS (3 * NS_PER_SECOND)
#define SLOW_FAILURE_NS NS_PER_SECOND
#define SHUNNED_NS (30 * NS_PER_SECOND)
#define USABLE_NS (20 * NS_PER_SECOND) /* of the lease */

static struct statement statement_of(const char *sql, const uint8_t *rows)
{
    return (struct statement){sql, rows, .parameters = ONLY_CURRENT_REPLICAS ONE_THREAD,
                              .timeout_ms = TIMEOUT_MS};
}

/* Returns whether all have answered. One that was slow to fail is left alone for a while. */
static bool run_at_each_node(struct store_view *view, struct statement statement,
                             struct peer_message **rows)
{
    size_t nodes = arrlenu(view->store->location.nodes);
    if (!view->shunned_ns)
        view->shunned_ns = memory_zeroed(nodes, sizeof *view->shunned_ns);
    statement.is_for_one_node = true;
    size_t answers = 0;
    for (size_t node = 0; node < nodes; node++) {
        uint64_t began_ns = clock_monotonic_ns();
        view->client.node = node;
        struct error error;
        if (began_ns >= view->shunned_ns[node] &&
            peer_messages_select(view, &statement, rows, &error))
            answers++;
        else if (clock_monotonic_ns() - began_ns > SLOW_FAILURE_NS)
            view->shunned_ns[node] = clock_monotonic_ns() + SHUNNED_NS;
    }
    return answers == nodes;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct peer_message *one = left;
    const struct peer_message *other = right;
    return COMPARE(one->number, other->number);
}

/* Gives rows in order of number, some more than once. Without an answer from every node, the
 * distributed table must vouch that no shard is down or far behind. */
static bool select_everywhere(struct store_view *view, const char *select_and_from,
                              const char *rest, struct peer_message **rows, struct error *error)
{
    SCOPED(scoped_free) char *local = text_format("%s_local %s", select_and_from, rest);
    SCOPED(scoped_free) char *distributed = text_format("%s %s", select_and_from, rest);
    struct statement statement = statement_of(distributed, NULL);
    bool read =
        (view->store->has_replicas && run_at_each_node(view, statement_of(local, NULL), rows)) ||
        peer_messages_select(view, &statement, rows, error);
    array_sort(*rows, compare_numbers);
    return read;
}

/* Requests wait in line, so none may wait for what is known to be down. */
static bool check_touch(struct store_view *view, struct error *error)
{
    return !has_lost_touch(view->store) || FAIL(error, "ClickHouse is out of reach");
}

static bool write_claim(struct store_view *view, bool holds, struct error *error)
{
    view->claims += 1 + (view->claims % 2 == holds);
    SCOPED(scoped_free)
    char *sql =
        text_format("INSERT INTO claims SELECT toUInt64(%" PRIu64 "), toUInt64(%" PRIu64 "), now()",
                    view->store->member, view->claims);
    struct statement statement = statement_of(sql, NULL);
    return client_run(&view->client, &statement, NULL, error);
}

/* The number of a claim is its version, and the last of a member counts. */
static bool holds_alone(const struct peer_message *claims, uint64_t member)
{
    SCOPED(intern_table_clear) struct intern_table seen = {0};
    bool holds = false;
    for (size_t index = arrlenu(claims); index-- > 0;) {
        const struct peer_message *claim = &claims[index];
        uint32_t known = intern_table_size(&seen);
        if (intern_table_add(&seen, &claim->member, sizeof claim->member) < known ||
            claim->number % 2 == 0)
            continue;
        if (claim->member != member)
            return false;
        holds = true;
    }
    return holds;
}

static bool try_lock(struct store_view *view, bool *is_held, struct error *error)
{
    view->claimed_ns = clock_monotonic_ns();
    SCOPED(scoped_free)
    char *rest = text_format("WHERE written > now() - %d GROUP BY member", LEASE_SECONDS);
    SCOPED(peer_messages_clear) struct peer_message *claims = NULL;
    bool read = write_claim(view, true, error) &&
                select_everywhere(view, "SELECT member, max(version), '' FROM claims", rest,
                                  &claims, error);
    *is_held = read && holds_alone(claims, view->store->member);
    if (!*is_held)
        journal_unlock(view);
    return read;
}

bool journal_lock(struct store_view *view, bool waits, struct error *error)
{
    if (!check_touch(view, error))
        return false;
    uint64_t deadline_ns = clock_monotonic_ns() + (waits ? PATIENCE_NS : 0);
    for (bool is_held; try_lock(view, &is_held, error);
         usleep(arc4random_uniform(LONGEST_PAUSE_US))) {
        if (is_held)
            return true;
        if (clock_monotonic_ns() >= deadline_ns)
            return FAIL(error, "another aggregator is changing it; try again in a minute");
    }
    return false;
}

/* If this fails, the lease runs out. */
void journal_unlock(struct store_view *view)
{
    struct error error;
    if (view->claimed_ns)
        write_claim(view, false, &error);
    view->claimed_ns = 0;
}

bool journal_read(struct store_view *view, uint64_t after, struct peer_message **entries,
                  struct error *error)
{
    SCOPED(scoped_free) char *rest = text_format("WHERE number > %" PRIu64, after);
    return check_touch(view, error) &&
           select_everywhere(view, "SELECT toUInt64(0), number, entry FROM registry", rest, entries,
                             error);
}

bool journal_append(struct store_view *view, const struct peer_message *entry, struct error *error)
{
    if (clock_monotonic_ns() - view->claimed_ns > USABLE_NS)
        return FAIL(error, "ClickHouse answers too slowly");
    SCOPED(scoped_array) uint8_t *row = NULL;
    put_number(&row, entry->number, 8);
    put_bytes(&row, buffer_bytes(entry->content));
    put_number(&row, clock_wall_ns() / NS_PER_SECOND, 4);
    struct statement statement = statement_of("INSERT INTO registry FORMAT RowBinary", row);
    if (!client_run(&view->client, &statement, NULL, error))
        return false;
    statement.parameters = "&insert_deduplicate=0&prefer_localhost_replica=1";
    struct peer_message *nothing = NULL;
    if (view->store->has_replicas)
        run_at_each_node(view, statement, &nothing);
    return true;
}
