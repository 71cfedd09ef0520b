#include "aggregator/query/label.h"

#include <string.h>

#include "common/base/memory.h"

static const struct automatic_label {
    const char *name;
    size_t offset;
} automatic_labels[] = {
    {"kernel", offsetof(Wire__Host, kernel)},
    {"vendor", offsetof(Wire__Host, vendor)},
    {"cpu_model", offsetof(Wire__Host, cpu_model)},
    {"agent_version", offsetof(Wire__Host, agent_version)},
};

const char *label_automatic(size_t index)
{
    return index < LENGTH(automatic_labels) ? automatic_labels[index].name : NULL;
}

const char *label_name(const char *typed)
{
    static const char prefix[] = "label:";
    return strncmp(typed, prefix, strlen(prefix)) == 0 ? typed + strlen(prefix) : typed;
}

const char *label_find(Wire__Label *const *labels, size_t count, const char *name)
{
    for (size_t index = 0; index < count; index++)
        if (strcmp(labels[index]->name, name) == 0)
            return labels[index]->value;
    return NULL;
}

const char *label_value(const Wire__Host *host, const Wire__Guest *guest, const char *name)
{
    for (size_t index = 0; index < LENGTH(automatic_labels); index++)
        if (strcmp(automatic_labels[index].name, name) == 0) {
            const char *fact =
                *(char *const *)((const char *)host + automatic_labels[index].offset);
            return *fact ? fact : NULL;
        }
    const char *value = label_find(host->labels, host->n_labels, name);
    return value || !guest ? value : label_find(guest->labels, guest->n_labels, name);
}

const char *host_name(const Wire__Host *host)
{
    if (*host->name)
        return host->name;
    return *host->hostname ? host->hostname : "unnamed";
}
