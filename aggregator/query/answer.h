/* Answers on a connection. Each query gets one answer, in one or more Answer records. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"
#include "proto/stream.pb-c.h"

/* An answer that says why a query failed. Free it with message_free(). */
Wire__Answer *answer_of_error(const struct error *error);

/* Calls `send` with each record, in order. A record is valid during the call. */
typedef void answer_sender(void *context, const Wire__Record *record);
void answer_split(const Wire__Answer *answer, answer_sender *send, void *context);

/* Takes the next record of an answer; `pieces` is a buffer that holds those before it. After the
 * last, sets `*answer`, which the caller frees; until then, to NULL. Fails if the answer is an
 * error, or is malformed or too large. */
bool answer_join(uint8_t **pieces, const Wire__Answer *record, Wire__Answer **answer,
                 struct error *error);

/* Appends a copy of the text to the answer's notices. */
void answer_add_notice(Wire__Answer *answer, const char *text);
