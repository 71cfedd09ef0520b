#include "aggregator/query/answer.h"

#include <sys/param.h>

#include "common/base/text.h"
#include "common/model/message.h"
#include "common/stream/writer.h"

enum { PIECE_BYTES = 256 << 10, LIMIT_ANSWER_BYTES = 512 << 20, ANSWER_EXPANSION = 64 };

Wire__Answer *answer_of_error(const struct error *error)
{
    Wire__Answer *answer = NEW(Wire__Answer);
    wire__answer__init(answer);
    answer->error = text_utf8(error->message, sizeof error->message);
    answer->has_wrong_call = answer->wrong_call = error->wrong_call;
    return answer;
}

void answer_split(const Wire__Answer *answer, answer_sender *send, void *context)
{
    if (wire__answer__get_packed_size(answer) <= PIECE_BYTES) {
        send(context, WIRE_RECORD(ANSWER, answer, answer));
        return;
    }
    SCOPED(scoped_array) uint8_t *encoding = NULL;
    message_pack(answer, &encoding);
    size_t size = arrlenu(encoding);
    for (size_t offset = 0; offset < size; offset += PIECE_BYTES) {
        Wire__Answer part = WIRE__ANSWER__INIT;
        part.has_piece = true;
        part.piece = (ProtobufCBinaryData){MIN(size - offset, PIECE_BYTES), encoding + offset};
        part.has_more = part.more = size - offset > PIECE_BYTES;
        send(context, WIRE_RECORD(ANSWER, answer, &part));
    }
}

bool answer_join(uint8_t **pieces, const Wire__Answer *record, Wire__Answer **answer,
                 struct error *error)
{
    *answer = NULL;
    if (record->error) {
        error_set(error, "%s", record->error);
        error->wrong_call = record->wrong_call;
        return false;
    }
    if (!record->has_piece) {
        *answer = message_copy(record);
        return true;
    }
    if (arrlenu(*pieces) + record->piece.len > LIMIT_ANSWER_BYTES)
        return FAIL(error, "the answer is over the limit of %d bytes; use --limit or a filter",
                    LIMIT_ANSWER_BYTES);
    buffer_append(pieces, record->piece.data, record->piece.len);
    if (record->more)
        return true;
    *answer = message_unpack(&wire__answer__descriptor, buffer_bytes(*pieces),
                             ANSWER_EXPANSION * MAX(arrlenu(*pieces), PIECE_BYTES), error);
    arrfree(*pieces);
    return *answer;
}

void answer_add_notice(Wire__Answer *answer, const char *text)
{
    answer->notices = memory_resize(answer->notices, (answer->n_notices + 1) * sizeof(char *));
    answer->notices[answer->n_notices++] = text_copy(text);
}
