#include "common/samples/kallsyms.h"

#include <string.h>

#include "common/base/file.h"
#include "common/base/order.h"
#include "common/base/text.h"

/* The list has no sizes. A function is taken to reach the next symbol, unless that is so far that
 * the address must belong to code that the list lacks. */
enum { LIMIT_FILE_BYTES = 256 << 20, LIMIT_FUNCTION_BYTES = 128 << 10 };

#define NOT_CODE UINT32_MAX

struct entry {
    uint64_t address;
    uint32_t name; /* an offset in `names`, or NOT_CODE */
};

struct kallsyms {
    struct entry *entries; /* by address */
    uint8_t *names;
};

void kallsyms_free(struct kallsyms *kallsyms)
{
    if (!kallsyms)
        return;
    arrfree(kallsyms->entries);
    arrfree(kallsyms->names);
    free(kallsyms);
}

/* ADDRESS TYPE NAME [MODULE] */
static bool add_line(struct kallsyms *kallsyms, const char *line)
{
    char *rest;
    struct entry entry = {strtoull(line, &rest, 16), NOT_CODE};
    size_t spaces = strspn(rest, " \t");
    if (rest == line || !spaces || !rest[spaces])
        return false;
    const char *type = rest + spaces;
    const char *name = type + 1 + strspn(type + 1, " \t");
    if (name == type + 1 || !*name)
        return false;
    if (entry.address && strchr("tTwW", *type)) {
        entry.name = arrlenu(kallsyms->names);
        buffer_append(&kallsyms->names, name, strcspn(name, " \t"));
        arrput(kallsyms->names, 0);
    }
    arrput(kallsyms->entries, entry);
    return true;
}

/* Of several names for one address, the kernel prints the first. Lookups find the last entry. */
static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct entry *left = left_entry;
    const struct entry *right = right_entry;
    return COMPARE(left->address, right->address) ?: COMPARE(right->name, left->name);
}

static bool parse(struct kallsyms *kallsyms, char *text, struct error *error)
{
    size_t number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        line[strcspn(line, "\r")] = 0;
        if (line[strspn(line, " \t")] && !add_line(kallsyms, line))
            return FAIL(error,
                        "line %zu is not of the form ADDRESS TYPE NAME; give a plain copy of "
                        "/proc/kallsyms, unpacked if it is compressed",
                        number);
    }
    if (!kallsyms->entries)
        return FAIL(error, "it lists no symbols");
    if (!kallsyms->names && kallsyms->entries->address == UINT64_MAX)
        return FAIL(error, "it is Debian's stand-in for a System.map; give /proc/kallsyms");
    if (!kallsyms->names)
        return FAIL(error, "its addresses are hidden; /proc/kallsyms shows them only to root, and "
                           "only while kernel.kptr_restrict is below 2");
    array_sort(kallsyms->entries, compare_entries);
    return true;
}

struct kallsyms *kallsyms_parse(char *text, struct error *error)
{
    struct kallsyms *kallsyms = NEW(struct kallsyms);
    if (parse(kallsyms, text, error))
        return kallsyms;
    kallsyms_free(kallsyms);
    return NULL;
}

struct kallsyms *kallsyms_read(const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *bytes = NULL;
    if (!file_read(path, LIMIT_FILE_BYTES, &bytes, error))
        return NULL;
    SCOPED(scoped_free) char *text = text_of_file(bytes, arrlenu(bytes));
    struct kallsyms *kallsyms = kallsyms_parse(text, error);
    if (!kallsyms)
        error_add_context(error, "%s", path);
    return kallsyms;
}

const char *kallsyms_find(const struct kallsyms *kallsyms, uint64_t address, uint64_t *offset)
{
    size_t low = 0;
    for (size_t high = arrlenu(kallsyms->entries); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (kallsyms->entries[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct entry *entry = low ? &kallsyms->entries[low - 1] : NULL;
    if (!entry || entry->name == NOT_CODE || address - entry->address > LIMIT_FUNCTION_BYTES)
        return NULL;
    *offset = address - entry->address;
    return (const char *)kallsyms->names + entry->name;
}

const char *kallsyms_name(const struct kallsyms *kallsyms, uint64_t address)
{
    return kallsyms_find(kallsyms, address, &(uint64_t){0});
}

uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name)
{
    array_each(entry, kallsyms->entries)
        if (entry->name != NOT_CODE &&
            strcmp((const char *)kallsyms->names + entry->name, name) == 0)
            return entry->address;
    return 0;
}
