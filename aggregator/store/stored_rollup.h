/* A rollup as the archive keeps it: a cast and three layers, each a CRC-32 and then a message of
 * archive.proto. */
#pragma once

#include "aggregator/store/block.h"
#include "common/model/rollup.h"
#include "proto/archive.pb-c.h"

enum { STORED_ROLLUP_LAYERS = DEPTH_DETAIL + 1 };

struct stored_rollup {
    enum tier tier;
    struct block_extent extent;
    bool imported;
    enum depth layer_of_loads;
    uint8_t *cast;
    uint8_t *layers[STORED_ROLLUP_LAYERS];
};

/* Sets all but `imported` and `layer_of_loads`. What would be past the limits of the format becomes
 * a gap. */
void stored_rollup_pack(struct stored_rollup *stored, struct rollup *rollup,
                        struct columns *columns);
void stored_rollup_clear(struct stored_rollup *stored);

/* The first returns a growable array. The second returns NULL if that is damaged. */
uint8_t *message_seal(const void *message);
void *message_unseal(const ProtobufCMessageDescriptor *type, struct bytes sealed,
                     struct error *error);

/* Returns NULL if it is damaged. Free the result with message_free(). */
Wire__Cast *cast_unpack(struct bytes sealed, struct error *error);

/* Puts a stored rollup's interval together again. It starts as zeros. */
struct stored_rollup_reader {
    struct interval interval;
    Wire__Layer *layers[STORED_ROLLUP_LAYERS];
    const char **keys;
};

/* Forgets the former stored rollup. The cast must outlive the interval. */
bool stored_rollup_read_summary(struct stored_rollup_reader *reader, const Wire__Cast *cast,
                                struct bytes sealed, struct error *error);
/* The further layers must come in order. */
bool stored_rollup_read_layer(struct stored_rollup_reader *reader, enum depth layer,
                              struct bytes sealed, struct error *error);
bool stored_rollup_read_whole(struct stored_rollup_reader *reader, const Wire__Cast *cast,
                              const struct stored_rollup *stored, struct error *error);
void stored_rollup_reader_clear(struct stored_rollup_reader *reader);
