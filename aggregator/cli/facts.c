#include "aggregator/cli/facts.h"

const struct fact fact_table[] = {
    {"name", UNIT_TEXT},
    {"hostname", UNIT_TEXT},
    {"origin", UNIT_TEXT},
    {"kernel", UNIT_TEXT},
    {"architecture", UNIT_TEXT},
    {"vendor", UNIT_TEXT},
    {"cpu_model", UNIT_TEXT},
    {"cpu_id", UNIT_TEXT},
    {"cpus_online", UNIT_COUNT},
    {"cpus_available", UNIT_COUNT},
    {"memory_bytes", UNIT_BYTES},
    {"boot_id", UNIT_TEXT},
    {"agent_version", UNIT_TEXT},
    {"capture", UNIT_TEXT},
    {"fallback_reason", UNIT_TEXT},
    {0},
};

static struct value known_text(const char *text)
{
    return (struct value){.kind = *text ? VALUE_TEXT : VALUE_NULL, .text = text};
}

static struct value known_number(uint64_t number)
{
    return (struct value){number ? VALUE_INTEGER : VALUE_NULL, NULL, number, (double)number};
}

struct value fact_value(const struct fact *fact, const Wire__Host *host)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(&wire__host__descriptor, fact->name);
    const void *address = (const char *)host + field->offset;
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        return known_text(*(char *const *)address);
    case PROTOBUF_C_TYPE_UINT32:
        return known_number(*(const uint32_t *)address);
    case PROTOBUF_C_TYPE_UINT64:
        return known_number(*(const uint64_t *)address);
    default:
        if (host->origin == WIRE__ORIGIN__REPLAYED)
            return known_text("replayed");
        return known_text(host->origin == WIRE__ORIGIN__GENERATED ? "generated" : "");
    }
}
