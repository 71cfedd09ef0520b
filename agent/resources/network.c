/* /proc/PID/net/dev has the counters of the VMM's own network namespace. Unlike netlink and sysfs,
 * it serves any namespace without a privilege, and does not take the RTNL lock. */
#include "agent/resources/network.h"

#include <string.h>
#include <sys/stat.h>

#include "agent/privilege/privileged_helper.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* The file's columns: those of receiving, then those of sending. */
enum { BYTES = 0, PACKETS = 1, DROPS = 3, SENT = 8, COLUMNS = SENT + DROPS + 1 };

/* What a tap sends, its guest receives. A macvtap has the guest's directions. */
static const struct counter {
    enum row_class row_class;
    int tap_column;
    int macvtap_column;
} counters[INTERFACE_COUNTERS] = {
    {CLASS_RECEIVE, SENT + PACKETS, PACKETS},   {CLASS_TRANSMIT, PACKETS, SENT + PACKETS},
    {CLASS_RECEIVE_BYTES, SENT + BYTES, BYTES}, {CLASS_TRANSMIT_BYTES, BYTES, SENT + BYTES},
    {CLASS_RECEIVE_DROPS, SENT + DROPS, DROPS}, {CLASS_TRANSMIT_DROPS, DROPS, SENT + DROPS},
};

struct interface_name {
    uint64_t namespace;
    char name[IF_NAMESIZE];
};

static struct interface_name name_of(uint64_t namespace, const char *name)
{
    struct interface_name key = {.namespace = namespace};
    memcpy(key.name, name, strnlen(name, IF_NAMESIZE - 1));
    return key;
}

/* A name has no colon, and no line but an interface's has one. */
static void load_namespace(struct interface_table *table, uint64_t namespace, uint32_t pid)
{
    if (intern_table_has(&table->namespaces, &namespace, sizeof namespace))
        return;
    char *text = file_text("/proc/%u/net/dev", pid);
    if (!text)
        return;
    intern_table_add(&table->namespaces, &namespace, sizeof namespace);
    arrput(table->texts, text);
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *name = strsep(&line, ":");
        struct interface_name key = name_of(namespace, name + strspn(name, " "));
        if (line && intern_table_add(&table->names, &key, sizeof key) == arrlenu(table->lines))
            arrput(table->lines, line);
    }
}

static bool read_counts(struct interface_table *table, uint64_t namespace, uint32_t pid,
                        struct interface *interface)
{
    load_namespace(table, namespace, pid);
    struct interface_name key = name_of(namespace, interface->tap.name);
    uint32_t number = intern_table_find(&table->names, &key, sizeof key);
    if (number == INTERN_TABLE_MISSING)
        return false;
    uint64_t columns[COLUMNS];
    char *rest = (char *)table->lines[number];
    for (int column = 0; column < COLUMNS; column++)
        columns[column] = strtoull(rest, &rest, 10);
    for (int index = 0; index < INTERFACE_COUNTERS; index++)
        interface->counts[index] =
            columns[interface->tap.is_macvtap ? counters[index].macvtap_column
                                              : counters[index].tap_column];
    return true;
}

void interface_table_clear(struct interface_table *table)
{
    intern_table_clear(&table->namespaces);
    intern_table_clear(&table->names);
    text_free_all(&table->texts);
    arrfree(table->lines);
}

/* Each namespace has a file of its own, whose inode anyone may see. */
void network_find_taps(struct network *found, uint32_t pid)
{
    struct taps taps = privileged_helper_find_taps(pid);
    SCOPED(scoped_free) char *path = text_format("/proc/%u/net/dev", pid);
    struct stat status;
    found->is_known = true;
    if (!taps.is_listed || stat(path, &status) != 0) {
        found->failure = "no access to the VMM's files";
        return;
    }
    found->namespace = status.st_ino;
    found->failure = taps.has_more ? "too many taps" : NULL;
    for (uint32_t index = 0; index < taps.count; index++)
        arrput(found->interfaces, (struct interface){.tap = taps.list[index]});
}

void network_start_counting(struct network *found, uint32_t pid, struct interface_table *table)
{
    for (size_t index = arrlenu(found->interfaces); index--;)
        if (!read_counts(table, found->namespace, pid, &found->interfaces[index])) {
            found->failure = "a tap outside the VMM's namespace";
            arrdelswap(found->interfaces, index);
        }
}

/* An interface that was known goes on from its last reading. */
void network_update(struct network *network, struct network *found)
{
    array_each(interface, found->interfaces)
        array_each(known, network->interfaces)
            if (found->namespace == network->namespace &&
                strcmp(interface->tap.name, known->tap.name) == 0)
                *interface = *known;
    struct network former = *network;
    *network = *found;
    *found = former;
}

/* Counters that fall are those of another interface under the same name. */
static bool collect_interface(struct interface *interface, uint64_t namespace,
                              const struct subject *subject, struct interface_table *table)
{
    struct interface before = *interface;
    if (!read_counts(table, namespace, subject->guest->facts.pid, interface))
        return false;
    for (int index = 0; index < INTERFACE_COUNTERS; index++)
        if (interface->counts[index] < before.counts[index])
            return false;
    for (int index = 0; index < INTERFACE_COUNTERS; index++)
        if (interface->counts[index] > before.counts[index])
            subject_row(subject, EVENT_NET, interface->tap.name, counters[index].row_class)->count =
                interface->counts[index] - before.counts[index];
    return true;
}

/* Why some of its packets pass no tap, or NULL. */
static const char *find_bypass(const struct network *network, const struct guest *guest)
{
    const Wire__Setup *setup = guest->facts.setup;
    if (guest->tapless_network || !setup || arrlen(network->interfaces) > 0)
        return guest->tapless_network;
    if (*setup->networks)
        return "no tap";
    return setup->passthrough == WIRE__SWITCH__ON ? "passthrough" : NULL;
}

bool network_collect(struct network *network, const struct subject *subject,
                     struct interface_table *table)
{
    if (!subject->is_running || !network->is_known) {
        bool is_passing = subject->is_running || network->is_known;
        subject_unmeasured(subject, EVENT_NET, is_passing ? NULL : subject_absence(subject));
        return true;
    }
    const char *reason = network->failure ?: find_bypass(network, subject->guest);
    size_t count = arrlenu(network->interfaces);
    for (size_t index = count; index--;)
        if (!collect_interface(&network->interfaces[index], network->namespace, subject, table))
            arrdelswap(network->interfaces, index);
    if (!arrlen(network->interfaces) && (reason || count))
        subject_unmeasured(subject, EVENT_NET, reason);
    else if (reason)
        builder_unmeasured(subject->builder, subject->index, EVENT_NET, reason, 0);
    return arrlenu(network->interfaces) == count;
}

void network_clear(struct network *network)
{
    arrfree(network->interfaces);
}
