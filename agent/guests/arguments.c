#include "agent/guests/arguments.h"

#include <jansson.h>
#include <string.h>

#include "common/base/text.h"

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool consists_of(const char *text, const char *alphabet, size_t longest)
{
    return text && *text && !text[strspn(text, alphabet)] && strlen(text) <= longest;
}

/* A guest's owner may choose these values, so one that looks like a flag must not pass for one. */
static bool takes_any_text(const char *name)
{
    static const char *const names[] = {"name", "uuid", "id", "append", "cmdline", "params"};
    for (size_t index = 0; index < LENGTH(names); index++)
        if (strcmp(name, names[index]) == 0)
            return true;
    return false;
}

static void find_flags(struct arguments *arguments)
{
    size_t count = arrlenu(arguments->all);
    for (size_t index = 1; index < count; index++) {
        const char *argument = arguments->all[index];
        if (*argument != '-')
            continue;
        argument += starts_with(argument, "--") ? 2 : 1;
        const char *equals = strchrnul(argument, '=');
        const char *next = index + 1 < count ? arguments->all[index + 1] : "";
        struct flag flag = {text_format("%.*s", (int)(equals - argument), argument),
                            *equals ? equals + 1 : next};
        arrput(arguments->flags, flag);
        index += !*equals && takes_any_text(flag.name);
    }
}

struct arguments arguments_split(struct bytes command_line)
{
    struct arguments arguments = {.program = ""};
    for (size_t offset = 0; offset < command_line.size;) {
        const char *argument = (const char *)command_line.data + offset;
        offset += strnlen(argument, command_line.size - offset) + 1;
        if (offset <= command_line.size)
            arrput(arguments.all, argument);
    }
    if (arguments.all)
        arguments.program = basename(arguments.all[0]);
    find_flags(&arguments);
    return arguments;
}

void arguments_clear(struct arguments *arguments)
{
    array_each(flag, arguments->flags)
        free(flag->name);
    arrfree(arguments->flags);
    arrfree(arguments->all);
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    const char *value = NULL;
    array_each(flag, arguments->flags)
        if (strcmp(flag->name, name) == 0)
            value = flag->value;
    return value;
}

const char *arguments_after(const struct arguments *arguments, const char *text)
{
    array_each(argument, arguments->all) {
        const char *found = strstr(*argument, text);
        if (found)
            return found + strlen(text);
    }
    return NULL;
}

char *arguments_property(const struct arguments *arguments, const char *name, const char *key)
{
    char *value = NULL;
    for (size_t index = arrlenu(arguments->flags); index > 0 && !value; index--)
        if (strcmp(arguments->flags[index - 1].name, name) == 0)
            value = list_value(arguments->flags[index - 1].value, key);
    return value;
}

char *list_next(const char **list)
{
    const char *end = strchrnul(*list, ',');
    while (starts_with(end, ",,"))
        end = strchrnul(end + 2, ',');
    char *item = memory_zeroed(end - *list + 1, 1);
    for (char *place = item; *list < end; *list += **list == ',' ? 2 : 1)
        *place++ = **list;
    *list += *end == ',';
    return item;
}

static char *json_member(const char *text, const char *key)
{
    json_t *object = json_loads(text, 0, NULL);
    const json_t *member = json_object_get(object, key);
    char *value = NULL;
    if (json_is_string(member))
        value = text_copy(json_string_value(member));
    else if (json_is_integer(member))
        value = text_format("%" JSON_INTEGER_FORMAT, json_integer_value(member));
    json_decref(object);
    return value;
}

static char *find_item(const char *list, const char *key)
{
    char *value = NULL;
    size_t length = strlen(key);
    while (*list) {
        SCOPED(scoped_free) char *item = list_next(&list);
        if (starts_with(item, key) && item[length] == '=') {
            free(value);
            value = text_copy(item + length + 1);
        }
    }
    return value;
}

char *list_value(const char *list, const char *key)
{
    return *list == '{' ? json_member(list, key) : find_item(list, key);
}

char *list_main_value(const char *list, const char *key)
{
    char *value = list_value(list, key);
    bool starts_bare = *list && list[strcspn(list, "=,")] != '=';
    return !value && starts_bare ? list_next(&list) : value;
}
