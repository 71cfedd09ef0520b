/* What the sqlite_*.c files share. The tables are in sqlite_open.c. */
#pragma once

#include "aggregator/store/database.h"
#include "aggregator/store/store.h"

struct store {
    char *path;
    int lock;
    struct database database;
    struct block_codec codec;
};

/* The blocks that overlap the window from ?1 to ?2. An index on starts finds them, because a block
 * is no longer than its reach: for each of the few reaches, it is one short range. */
#define BLOCKS_IN_WINDOW(index)                                                                    \
    " FROM reaches CROSS JOIN blocks INDEXED BY " index " WHERE reach = reaches.seconds"           \
    " AND start_ns > ?1 - reaches.seconds * 1000000000 AND start_ns < ?2 AND end_ns > ?1"

/* Reads a block's stream, which is valid until the codec's next use. */
enum payload_state { PAYLOAD_WHOLE, PAYLOAD_DAMAGED, PAYLOAD_FAILED };
enum payload_state payload_read(struct database *database, struct block_codec *codec, int64_t id,
                                struct bytes *stream, struct error *error);
