/* Connections carry bytes in order, in pieces of any size, until they are cut. */
#include "tests/sim/world.h"

void network_connect(struct world *world, struct host *host)
{
    if (!world->centre.node.running || world->now_ns < world->partition_until_ns) {
        host_disconnect(world, host, "cannot connect");
        return;
    }
    struct connection *connection = host->connection = NEW(struct connection);
    connection->host = host;
    arrput(world->connections, connection);
    sender_connected(&host->sender, &connection->up.writer, world->now_ns);
    centre_accept(world, connection);
}

void network_flush(struct connection *connection, struct lane *lane)
{
    if (!connection->is_cut)
        buffer_append(&lane->under_way, lane->writer.output, arrlenu(lane->writer.output));
    array_reset(lane->writer.output);
}

static bool carry(struct world *world, struct lane *lane)
{
    size_t size = arrlenu(lane->under_way);
    if (size && !world->is_calm && !world_below(world, 4))
        size = world_below(world, size);
    if (!size)
        return false;
    stream_feed(&lane->reader, (struct bytes){lane->under_way, size});
    arrdeln(lane->under_way, 0, size);
    return true;
}

static bool finds_end(struct world *world, const struct lane *lane, bool has_ended)
{
    return has_ended && !arrlen(lane->under_way) && (world->is_calm || !world_below(world, 3));
}

void network_carry_up(struct world *world)
{
    if (world->now_ns < world->partition_until_ns || world->now_ns < world->stalled_until_ns)
        return;
    array_each(each, world->connections) {
        struct connection *connection = *each;
        /* What a host has given up on may arrive long after what it sent next. */
        bool is_late = !connection->host && !world->is_calm && world_below(world, 8);
        if (!connection->is_open_at_centre || is_late)
            continue;
        if (carry(world, &connection->up))
            centre_receive(world, connection);
        else if (finds_end(world, &connection->up, connection->is_cut || !connection->host))
            centre_close(connection);
    }
}

void network_carry_down(struct world *world)
{
    if (world->now_ns < world->partition_until_ns || world->now_ns < world->deaf_until_ns)
        return;
    array_each(host, world->hosts) {
        struct connection *connection = host->connection;
        if (!connection)
            continue;
        if (carry(world, &connection->down))
            host_receive(world, host);
        else if (finds_end(world, &connection->down,
                           connection->is_cut || !connection->is_open_at_centre))
            host_disconnect(world, host, "the connection broke");
    }
}

static void shorten(struct world *world, struct lane *lane)
{
    size_t size = world_below(world, arrlenu(lane->under_way) + 1);
    arrsetlen(lane->under_way, size);
}

void network_cut(struct world *world, struct connection *connection)
{
    connection->is_cut = true;
    shorten(world, &connection->up);
    shorten(world, &connection->down);
}

static void lane_clear(struct lane *lane)
{
    stream_writer_clear(&lane->writer);
    arrfree(lane->under_way);
    stream_reader_clear(&lane->reader);
}

void network_clear(struct world *world)
{
    array_each(connection, world->connections) {
        lane_clear(&(*connection)->up);
        lane_clear(&(*connection)->down);
        free(*connection);
    }
    arrfree(world->connections);
}
