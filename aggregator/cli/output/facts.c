/* The facts of a host and the setup of a guest, as `host`, `guest` and --header show them. */
#include "aggregator/cli/output/output.h"

#include <string.h>

#include "common/base/memory.h"
#include "common/base/text.h"

/* Each is the name of a field. A number is a count, unless its name ends in a unit. */
static const char host_facts[] =
    "name,hostname,origin,kernel,architecture,vendor,cpu_model,cpu_id,cpus_online,cpus_available,"
    "cpu_cores,cpu_sockets,numa_nodes,memory_bytes,apic_virtualization,nested_paging,"
    "pause_loop_exiting,halt_poll_ns,nx_huge_pages,transparent_huge_pages,numa_balancing,ksm,"
    "boot_id,agent_version,capture,fallback_reason";
static const char setup_facts[] = "platform,vmm,vcpus_configured,vcpu_model,vcpu_flags,hpet,cpu_pm,"
                                  "disks,networks,serials,machine,passthrough";
static const char tuning_facts[] = "pinned_cpus,cpu_weight,cpu_quota_millicores,apicv_inhibits";

/* Zero is the default, or not known. */
static char *word_of(const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    return number && value ? text_lower(value->name, strlen(value->name)) : NULL;
}

static void add_fact(struct line *line, const char *name, const ProtobufCMessage *facts)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(facts->descriptor, name);
    name = field->name; /* it outlives the line */
    const void *address = (const char *)facts + field->offset;
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *(char *const *)address;
        line_add_text(line, name, *text ? text : NULL);
    } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
        line_add_text(line, name,
                      line_keep(line, word_of(field->descriptor, *(const int *)address)));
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
    const char *list = facts->descriptor == &wire__host__descriptor    ? host_facts
                       : facts->descriptor == &wire__setup__descriptor ? setup_facts
                                                                       : tuning_facts;
    SCOPED(text_free_all) char **names = text_split(list, ",");
    array_each(name, names)
        add_fact(line, *name, facts);
}
