/* Turns intervals and other records into a stream. It does no I/O: the caller sends or stores
 * `output` and empties it with array_reset(). A writer starts as zeros. */
#pragma once

#include "common/base/intern_table.h"
#include "common/model/interval.h"
#include "common/stream/frame.h"

struct stream_writer {
    uint8_t *output;

    bool opened;
    struct intern_table hosts;
    struct intern_table guests;
    struct intern_table keys;
    size_t names_bytes;
    int64_t cast; /* of the last interval, and the numbers of its guests */
    uint32_t *guest_numbers;
    /* The pulses that the next detail interval need not repeat. */
    uint64_t pulse_run;
    uint64_t pulse_sequence; /* of the first */
    uint32_t pulse_count;
};

/* Writes a host's facts unless they were written already, and returns their number. */
uint32_t stream_write_host(struct stream_writer *writer, const Wire__Host *host);
/* Writes the interval, after those of its names and pulses that are new. A pulse may be given
 * alone too, if it is the first or follows the one before. */
void stream_write_interval(struct stream_writer *writer, const struct interval *interval);
/* Writes only the pulses that are new, of a detail interval that is still growing. */
void stream_write_pulses(struct stream_writer *writer, const struct interval *interval);
/* Writes any record but a name or an interval. */
void stream_write_record(struct stream_writer *writer, const Wire__Record *record);

/* What is written from here on decodes alone. */
void stream_writer_restart(struct stream_writer *writer);
void stream_writer_clear(struct stream_writer *writer);

/* For example WIRE_RECORD(END, end, &end). */
#define WIRE_RECORD(CASE, field, message)                                                          \
    (&(Wire__Record){.base = PROTOBUF_C_MESSAGE_INIT(&wire__record__descriptor),                   \
                     .kind_case = WIRE__RECORD__KIND_##CASE,                                       \
                     .field = (void *)(message)})
