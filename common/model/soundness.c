#include "common/model/soundness.h"

#include <string.h>

#include "common/base/clock.h"
#include "common/model/message.h"

#define LONGEST_NS (400 * 86400 * NS_PER_SECOND)

/* Checks every plain string of a message, so that a field added later is covered too. */
static bool check_texts(const ProtobufCMessage *message, struct error *error)
{
    for (unsigned index = 0; index < message->descriptor->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[index];
        if (field->type != PROTOBUF_C_TYPE_STRING || field->label == PROTOBUF_C_LABEL_REPEATED)
            continue;
        const char *text = *(char *const *)((const char *)message + field->offset);
        if (strlen(text) > LIMIT_TEXT_BYTES)
            return FAIL(error, "a %s's %s is longer than the limit of %d bytes",
                        message->descriptor->short_name, field->name, LIMIT_TEXT_BYTES);
    }
    return true;
}

static bool check_facts(const ProtobufCMessage *facts, Wire__Label **labels, size_t label_count,
                        struct error *error)
{
    if (label_count > LIMIT_LABELS)
        return FAIL(error, "%zu labels are over the limit of %d", label_count, LIMIT_LABELS);
    for (size_t index = 0; index < label_count; index++)
        if (!check_texts(&labels[index]->base, error))
            return false;
    if (!check_texts(facts, error))
        return false;
    return message_footprint(facts) <= LIMIT_FACTS_BYTES ||
           FAIL(error, "a %s takes more than the limit of %d bytes", facts->descriptor->short_name,
                LIMIT_FACTS_BYTES);
}

bool soundness_check_host(const Wire__Host *host, struct error *error)
{
    return check_facts(&host->base, host->labels, host->n_labels, error);
}

bool soundness_check_guest(const Wire__Guest *guest, struct error *error)
{
    return (!guest->setup || check_texts(&guest->setup->base, error)) &&
           (!guest->tuning || check_texts(&guest->tuning->base, error)) &&
           check_facts(&guest->base, guest->labels, guest->n_labels, error);
}

bool soundness_check_key(const char *key, struct error *error)
{
    return strlen(key) <= LIMIT_KEY_BYTES ||
           FAIL(error, "a key is longer than the limit of %d bytes", LIMIT_KEY_BYTES);
}

bool soundness_check_interval(const Wire__Interval *message, struct error *error)
{
    if (message->n_guests > LIMIT_INTERVAL_GUESTS || message->n_keys > LIMIT_INTERVAL_KEYS ||
        message->n_gaps > LIMIT_INTERVAL_GAPS)
        return FAIL(error, "an interval is over the limit of %d guests, %d keys or %d gaps",
                    LIMIT_INTERVAL_GUESTS, LIMIT_INTERVAL_KEYS, LIMIT_INTERVAL_GAPS);
    if (message->start_ns < 0 || message->start_ns > LATEST_NS || !message->duration_ns ||
        message->duration_ns > LONGEST_NS || message->sequence > LATEST_NS)
        return FAIL(error, "an interval has an impossible start, duration or sequence number");
    const Wire__Rollup *rollup = message->rollup;
    if (rollup && (!rollup->tier || rollup->tier >= TIER_COUNT ||
                   rollup->further > LATEST_NS - message->sequence || !rollup->longest_ns ||
                   rollup->longest_ns > message->duration_ns))
        return FAIL(error, "a rollup has an unknown tier, or an impossible range or length");
    if (message->further &&
        (rollup || message->further > LATEST_NS - message->sequence ||
         (message->probes ? message->further >= LIMIT_PULSES : message->n_gaps != 1)))
        return FAIL(error, "only a gap or a detail interval can stand for several intervals");
    if ((message->has_pulses || message->pulse_number) &&
        (rollup || !message->probes || message->n_gaps))
        return FAIL(error, "pulses are measured, and have no gaps");
    if (message->pulse_number &&
        (message->pulse_number > LIMIT_PULSES || message->further || message->has_pulses))
        return FAIL(error, "a pulse is past the limit of %d, or stands for several", LIMIT_PULSES);
    for (size_t index = 0; index < message->n_gaps; index++) {
        const Wire__Gap *gap = message->gaps[index];
        if (gap->start_ns < 0 || gap->start_ns > gap->end_ns ||
            gap->end_ns > LATEST_NS + LONGEST_NS)
            return FAIL(error, "a gap has an impossible start or end");
    }
    return true;
}
