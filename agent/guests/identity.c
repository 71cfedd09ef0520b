#include "agent/guests/identity.h"

#include <ctype.h>
#include <string.h>

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/interval.h"

static void replace(char **field, char *value)
{
    free(*field);
    *field = value;
}

/* Takes one item off a QEMU option list, where ",," is a comma. The caller frees it. */
static char *next_item(const char **list)
{
    char *item = memory_zeroed(strlen(*list) + 1, 1);
    for (char *end = item; **list; (*list)++) {
        if (**list == ',' && *++*list != ',')
            break;
        *end++ = **list;
    }
    return item;
}

/* The value of `key` in a list such as "a,key=b,,c". As in QEMU, the last one counts, and a first
 * item without "=" belongs to the option's main key. */
static char *main_value(const char *list, const char *key)
{
    char *value = NULL;
    size_t length = strlen(key);
    for (bool first = true; *list; first = false) {
        bool has_key = list[strcspn(list, "=,")] == '=';
        SCOPED(scoped_free) char *item = next_item(&list);
        if (first && !has_key)
            replace(&value, text_copy(item));
        else if (strncmp(item, key, length) == 0 && item[length] == '=')
            replace(&value, text_copy(item + length + 1));
    }
    return value;
}

static void read_name(struct identity *identity, const char *list)
{
    SCOPED(scoped_free) char *name = main_value(list, "guest");
    if (name && *name)
        replace(&identity->name, text_utf8(name, LIMIT_TEXT_BYTES));
}

static void read_uuid(struct identity *identity, const char *text)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    char uuid[sizeof shape] = "";
    if (strlen(text) != strlen(shape))
        return;
    for (size_t index = 0; shape[index]; index++) {
        uuid[index] = (char)tolower((unsigned char)text[index]);
        if (shape[index] == '-' ? uuid[index] != '-' : !isxdigit((unsigned char)uuid[index]))
            return;
    }
    replace(&identity->uuid, text_copy(uuid));
}

static void read_memory(struct identity *identity, const char *list)
{
    SCOPED(scoped_free) char *size = main_value(list, "size");
    if (!size || !*size)
        return;
    if (isdigit((unsigned char)size[strlen(size) - 1]))
        text_append(&size, "M");
    struct error error;
    if (!quantity_parse_size(size, &identity->memory_bytes, &error))
        identity->memory_bytes = 0;
}

/* QEMU takes each with one dash or two. */
static const struct flag {
    const char *name;
    void (*read)(struct identity *identity, const char *value);
} flags[] = {
    {"-name", read_name},
    {"-uuid", read_uuid},
    {"-m", read_memory},
};

static const struct flag *flag_named(const char *argument)
{
    for (size_t index = 0; index < LENGTH(flags); index++)
        if (strcmp(argument + (strncmp(argument, "--", 2) == 0), flags[index].name) == 0)
            return &flags[index];
    return NULL;
}

void identity_parse(struct identity *identity, struct bytes command_line)
{
    const struct flag *pending = NULL;
    for (size_t offset = 0; offset < command_line.size;) {
        const char *argument = (const char *)command_line.data + offset;
        offset += strnlen(argument, command_line.size - offset) + 1;
        if (offset > command_line.size)
            break;
        if (pending)
            pending->read(identity, argument);
        pending = pending ? NULL : flag_named(argument);
    }
}

void identity_clear(struct identity *identity)
{
    free(identity->name);
    free(identity->uuid);
    *identity = (struct identity){0};
}
