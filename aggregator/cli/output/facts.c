#include "aggregator/cli/output/facts.h"

#include <string.h>

#include "common/base/memory.h"

/* Each is the name of a field. A number is a count, unless its name ends in a unit. */
static const char *const host_facts[] = {"name",
                                         "hostname",
                                         "origin",
                                         "kernel",
                                         "architecture",
                                         "vendor",
                                         "cpu_model",
                                         "cpu_id",
                                         "cpus_online",
                                         "cpus_available",
                                         "cpu_cores",
                                         "cpu_sockets",
                                         "numa_nodes",
                                         "memory_bytes",
                                         "apic_virtualization",
                                         "nested_paging",
                                         "pause_loop_exiting",
                                         "halt_poll_ns",
                                         "nx_huge_pages",
                                         "transparent_huge_pages",
                                         "numa_balancing",
                                         "ksm",
                                         "boot_id",
                                         "agent_version",
                                         "capture",
                                         "fallback_reason",
                                         NULL};

static const char *const setup_facts[] = {
    "platform", "vmm",      "vcpus_configured", "vcpu_model", "vcpu_flags",  "hpet", "cpu_pm",
    "disks",    "networks", "serials",          "machine",    "passthrough", NULL};

static const char *const tuning_facts[] = {"pinned_cpus", "cpu_weight", "cpu_quota_millicores",
                                           "apicv_inhibits", NULL};

static const struct word {
    const ProtobufCEnumDescriptor *type;
    int number;
    const char *text;
} words[] = {
    {&wire__origin__descriptor, WIRE__ORIGIN__REPLAYED, "replayed"},
    {&wire__origin__descriptor, WIRE__ORIGIN__GENERATED, "generated"},
    {&wire__switch__descriptor, WIRE__SWITCH__OFF, "off"},
    {&wire__switch__descriptor, WIRE__SWITCH__ON, "on"},
};

static const char *word_of(const ProtobufCEnumDescriptor *type, int number)
{
    for (const struct word *word = words; word < words + LENGTH(words); word++)
        if (word->type == type && word->number == number)
            return word->text;
    return NULL;
}

static void add_fact(struct line *line, const char *name, const ProtobufCMessage *facts)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(facts->descriptor, name);
    const void *address = (const char *)facts + field->offset;
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *(char *const *)address;
        line_add_text(line, name, *text ? text : NULL);
    } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
        line_add_text(line, name, word_of(field->descriptor, *(const int *)address));
    } else {
        uint64_t number = field->type == PROTOBUF_C_TYPE_UINT32 ? *(const uint32_t *)address
                                                                : *(const uint64_t *)address;
        const uint32_t *chosen = (const void *)((const char *)facts + field->quantifier_offset);
        bool is_known = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? *chosen == field->id : number;
        enum unit unit = strstr(name, "_bytes") ? UNIT_BYTES
                         : strstr(name, "_ns")  ? UNIT_NS
                                                : UNIT_COUNT;
        line_add_integer(line, name, unit, is_known, number);
    }
}

void facts_add(struct line *line, const ProtobufCMessage *facts)
{
    const char *const *name = facts->descriptor == &wire__host__descriptor    ? host_facts
                              : facts->descriptor == &wire__setup__descriptor ? setup_facts
                                                                              : tuning_facts;
    for (; *name; name++)
        add_fact(line, *name, facts);
}
