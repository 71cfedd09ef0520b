/* Visits the intervals of a scan, a portion at a time. Nothing of a portion is visited before all
 * of it is here, so its hosts can start over if one of their rollups has grown meanwhile. */
#include <errno.h>
#include <unistd.h>

#include "aggregator/store/clickhouse/parts.h"

enum { PORTION_BYTES = 32 << 20, ROW_OVERHEAD_BYTES = 2048, ATTEMPTS = 5, PAUSE_US = 300000 };

struct scanner {
    struct store_scan scan; /* as it is passed on: its may_go_on knows how much is done */
    struct store_view *view;
    const struct store_scan *asked;
    double done;
};

static bool may_go_on(void *context, double done, struct error *error)
{
    (void)done;
    const struct scanner *scanner = context;
    const struct store_scan *asked = scanner->asked;
    return !asked->may_go_on || asked->may_go_on(asked->context, scanner->done, error);
}

static bool visit(void *context, const struct interval *interval, struct error *error)
{
    const struct store_scan *asked = ((const struct scanner *)context)->asked;
    return may_go_on(context, 0, error) && asked->visit(asked->context, interval, error);
}

static bool needs_pulses(const struct grain *grain, const struct listed *row)
{
    const struct block_extent *extent = &row->extent;
    return extent->measured && !row->is_rollup && extent->last > extent->first &&
           grain->needs_pulses(grain->context, extent->start_ns, extent->end_ns);
}

static bool visit_portion(struct store_view *view, const struct store_scan *scan,
                          const struct listing *listing, size_t first, size_t end,
                          struct error *error)
{
    SCOPED(scoped_array) struct listed **with_header = NULL;
    for (struct listed *row = listing->rows + first; row < listing->rows + end; row++)
        if (scan->grain && needs_pulses(scan->grain, row))
            row->facts_hash = 0;
        else if (scan->grain && row->facts_hash)
            arrput(with_header, row);
    SCOPED(reply_clear) struct reply headers = {0};
    if (!listing_fetch(listing, view, scan, with_header, "outline", &headers, error))
        return false;
    /* Once it is in a sum, a damaged row cannot be told from the others. */
    array_each(row, with_header)
        if (!header_is_sound(view, *row))
            (*row)->facts_hash = 0;

    SCOPED(scoped_array) struct listed **summed = NULL;
    SCOPED(scoped_array) struct listed **packed = NULL;
    for (struct listed *row = listing->rows + first; row < listing->rows + end; row++) {
        struct listed ***kind = scan->grain && row->facts_hash ? &summed : &packed;
        arrput(*kind, row);
    }
    SCOPED(reply_clear) struct reply blocks = {0};
    SCOPED(sums_clear) struct sums sums = {0};
    bool read = listing_fetch(listing, view, scan, packed, "packed", &blocks, error) &&
                (!summed || sums_fetch(&sums, listing, view, scan, summed, error));
    size_t next_summed = 0;
    for (struct listed *row = listing->rows + first; read && row < listing->rows + end; row++)
        read = scan->grain && row->facts_hash
                   ? sums_visit(&sums, next_summed++, view, scan, row, error)
                   : visit_packed(listing, view, row, scan->visit, scan->context, error);
    return read;
}

static bool is_between_hosts(const struct listed *rows, size_t index)
{
    return !index || index == arrlenu(rows) || rows[index - 1].host != rows[index].host;
}

static size_t find_end(const struct listed *rows, size_t first)
{
    size_t end = first;
    for (uint64_t bytes = 0; end < arrlenu(rows); end++) {
        if (bytes >= (is_between_hosts(rows, end) ? 1U : 2U) * PORTION_BYTES)
            break;
        bytes += rows[end].bytes + ROW_OVERHEAD_BYTES;
    }
    return end;
}

static int compare_in_time(const void *left_row, const void *right_row, void *context)
{
    const struct listed *left = left_row;
    const struct listed *right = right_row;
    const struct intern_table *hosts = context;
    if (left->extent.start_ns != right->extent.start_ns)
        return left->extent.start_ns < right->extent.start_ns ? -1 : 1;
    return strcmp(intern_table_key(hosts, left->host), intern_table_key(hosts, right->host));
}

static int compare_by_host(const void *left_row, const void *right_row, void *hosts)
{
    const struct listed *left = left_row;
    const struct listed *right = right_row;
    return left->host == right->host
               ? compare_in_time(left, right, hosts)
               : strcmp(intern_table_key(hosts, left->host), intern_table_key(hosts, right->host));
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than ATTEMPTS */
static bool scan_hosts(struct scanner *scanner, const struct store_scan *scan, int attempt,
                       struct error *error)
{
    SCOPED(listing_clear) struct listing listing = {0};
    if (!listing_read_chosen(&listing, scanner->view, scan, error) ||
        (scan->ranking && scan->grain && !ranking_fetch(&listing, scanner->view, scan, error)))
        return false;
    size_t kept = 0;
    array_each(row, listing.rows)
        if (!scan->skips || !scan->skips(scanner->asked->context,
                                         intern_table_key(&listing.hosts, row->host), &row->extent))
            listing.rows[kept++] = *row;
    arrsetlen(listing.rows, kept);
    struct listed *rows = listing.rows;
    if (rows)
        qsort_r(rows, arrlenu(rows), sizeof *rows,
                scan->in_order ? compare_in_time : compare_by_host, &listing.hosts);
    for (size_t first = 0, end; first < arrlenu(rows); first = end) {
        end = find_end(rows, first);
        if (attempt == 1)
            scanner->done = (double)first / (double)arrlenu(rows);
        if (visit_portion(scanner->view, scan, &listing, first, end, error))
            continue;
        bool has_whole_hosts = scan->in_order
                                   ? end - first == arrlenu(rows)
                                   : is_between_hosts(rows, first) && is_between_hosts(rows, end);
        if (error->code != EAGAIN || !has_whole_hosts || attempt == ATTEMPTS)
            return false;

        usleep((attempt - 1) * PAUSE_US); /* a replica may be catching up */
        SCOPED(scoped_array) const char **hosts = NULL;
        for (size_t index = first; index < end; index++)
            if (is_between_hosts(rows, index))
                arrput(hosts, intern_table_key(&listing.hosts, rows[index].host));
        struct store_scan again = *scan;
        again.hosts = hosts;
        again.host_count = arrlenu(hosts);
        again.ranking = NULL;
        /* A sum also fails where an INSERT was done twice, until the copies are merged. */
        again.grain = attempt == 1 ? scan->grain : NULL;
        if (!scan_hosts(scanner, &again, attempt + 1, error))
            return false;
    }
    return true;
}

bool clickhouse_view_scan(struct store_view *view, const struct store_scan *scan,
                          struct error *error)
{
    struct scanner scanner = {*scan, view, scan, 0};
    scanner.scan.visit = visit;
    scanner.scan.may_go_on = may_go_on;
    scanner.scan.context = &scanner;
    return scan_hosts(&scanner, &scanner.scan, 1, error);
}
