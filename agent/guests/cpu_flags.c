/* QEMU's -cpu: the model, and those flags that bear on exits, in one spelling. */
#include <string.h>

#include "agent/guests/setup.h"
#include "common/base/text.h"
#include "common/model/interval.h"
#include "common/model/message.h"

enum { LONGEST_MODEL = 64, LONGEST_NAME = 32, LONGEST_NUMBER = 10, MOST_FLAGS = 128 };

/* Whatever their order, QEMU applies "name=value" first, then "+name", then "-name". */
enum strength { ASSIGNED, ADDED, REMOVED };

struct cpu_flag {
    char name[LONGEST_NAME + 1];
    char value[LONGEST_NUMBER + 1];
    enum strength strength;
};

Wire__Switch setup_switch(const char *text)
{
    static const char *const spellings[][2] = {
        {"off", "on"}, {"no", "yes"}, {"false", "true"}, {"n", "y"}};
    for (size_t index = 0; text && index < LENGTH(spellings); index++) {
        if (strcmp(text, spellings[index][0]) == 0)
            return WIRE__SWITCH__OFF;
        if (strcmp(text, spellings[index][1]) == 0)
            return WIRE__SWITCH__ON;
    }
    return WIRE__SWITCH__NOT_KNOWN;
}

static bool bears_on_exits(const char *name)
{
    static const char *const names[] = {"kvm",    "kvmclock", "x2apic",     "tsc-deadline",
                                        "invtsc", "pmu",      "hypervisor", "kvmclock-stable-bit"};
    for (size_t index = 0; index < LENGTH(names); index++)
        if (strcmp(name, names[index]) == 0)
            return true;
    return (starts_with(name, "hv-") || starts_with(name, "kvm-")) &&
           consists_of(name, LOWER_CASE DIGITS "-", LONGEST_NAME);
}

/* NULL for any other value, such as the free text of hv-vendor-id. */
static const char *plain_value(const char *name, const char *value)
{
    if (strcmp(name, "hv-spinlocks") == 0)
        return consists_of(value, DIGITS "xXabcdefABCDEF", LONGEST_NUMBER) ? value : NULL;
    Wire__Switch state = setup_switch(value);
    if (!state)
        return NULL;
    return state == WIRE__SWITCH__ON ? "on" : "off";
}

static bool parse_flag(char *item, struct cpu_flag *flag)
{
    const char *value = *item == '-' ? "off" : "on";
    flag->strength = *item == '-' ? REMOVED : *item == '+' ? ADDED : ASSIGNED;
    item += flag->strength != ASSIGNED;
    char *equals = strchr(item, '=');
    if (equals) {
        *equals = '\0';
        value = equals + 1;
    }
    for (char *underscore = item; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    const char *name = strcmp(item, "hv-apicv") == 0 ? "hv-avic" : item;
    value = plain_value(name, value);
    if (!value || !bears_on_exits(name))
        return false;
    memcpy(flag->name, name, strlen(name) + 1);
    memcpy(flag->value, value, strlen(value) + 1);
    return true;
}

/* Keeps the array sorted by name. */
static void add_flag(struct cpu_flag **flags, struct cpu_flag flag)
{
    size_t place = 0;
    while (place < arrlenu(*flags) && strcmp((*flags)[place].name, flag.name) < 0)
        place++;
    if (place == arrlenu(*flags) || strcmp((*flags)[place].name, flag.name) != 0)
        arrins(*flags, place, flag);
    else if (flag.strength >= (*flags)[place].strength)
        (*flags)[place] = flag;
}

void setup_read_cpu(Wire__Setup *setup, const char *list)
{
    SCOPED(scoped_free) char *model = list_next(&list);
    SCOPED(scoped_array) struct cpu_flag *flags = NULL;
    while (*list && arrlen(flags) < MOST_FLAGS) {
        SCOPED(scoped_free) char *item = list_next(&list);
        struct cpu_flag flag;
        if (parse_flag(item, &flag))
            add_flag(&flags, flag);
    }
    SCOPED(scoped_free) char *text = text_copy("");
    array_each(flag, flags)
        text_append(&text, "%s%s=%s", *text ? "," : "", flag->name, flag->value);

    /* A model says that the list of flags is complete, so one is not given without the other. */
    if (*list || strlen(text) > LIMIT_TEXT_BYTES ||
        !consists_of(model, LOWER_CASE DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._-", LONGEST_MODEL))
        return;
    message_set_text(&setup->vcpu_model, model);
    message_set_text(&setup->vcpu_flags, text);
}
