/* A VMM's command line, which is untrusted, taken apart. */
#pragma once

#include "common/base/memory.h"

/* One of "-name value", "--name value" and "--name=value". Which flags take a value is not known,
 * so a flag without one has the next argument, or "". */
struct flag {
    char *name; /* without dashes */
    const char *value;
};

/* It borrows from the command line. The arrays are growable. */
struct arguments {
    const char *program; /* without its folder */
    const char **all;
    struct flag *flags;
};

/* Each argument ends with a zero byte. A last one that does not was cut short, and is ignored. */
struct arguments arguments_split(struct bytes command_line);
void arguments_clear(struct arguments *arguments);

/* The value of the last flag of this name, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
/* What follows `text` in the first argument that holds it, or NULL. */
const char *arguments_after(const struct arguments *arguments, const char *text);
/* The last value that any flag of this name gives to `key`, or NULL. The caller frees it. */
char *arguments_property(const struct arguments *arguments, const char *name, const char *key);

/* A value is often a list, "first,key=a,,b", in which ",," is a comma, or else a JSON object. As in
 * QEMU, the last mention of a key counts. The caller frees each result. */

/* Takes one item off a list that is not empty. */
char *list_next(const char **list);
/* NULL if the key is not there. */
char *list_value(const char *list, const char *key);
/* The same for the key that a first item without "=" belongs to. */
char *list_main_value(const char *list, const char *key);

bool starts_with(const char *text, const char *prefix);
/* Whether the text has 1 to `longest` characters, all from `alphabet`. NULL has none. */
bool consists_of(const char *text, const char *alphabet, size_t longest);
#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
