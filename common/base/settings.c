#include "common/base/settings.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum { FILE_LIMIT = 1 << 20, LINE_LIMIT = 4096 };

struct reading {
    struct options *options;
    struct error *error;
    const char *rest;
    int line;
    bool failed;
};

static char *normal_key(const char *typed)
{
    char *key = text_copy(typed);
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower((unsigned char)*letter));
    return key;
}

static char *unquoted(const char *value)
{
    size_t length = strlen(value);
    if (length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0])
        return text_format("%.*s", (int)length - 2, value + 1);
    return text_copy(value);
}

struct setting {
    const struct option_row *row; /* NULL if there is none of that name */
    void *field;
};

static struct setting find(const struct options *options, const char *key)
{
    for (const struct option_group *group = options->groups; group->rows; group++)
        for (const struct option_row *row = group->rows; row->name; row++)
            if ((group->places & IN_SETTINGS) && strcmp(row->name, key) == 0)
                return (struct setting){row, (char *)group->target + row->offset};
    return (struct setting){0};
}

/* The list of pairs that a section such as [labels] stands for. Other sections are decoration. */
static struct setting list_of(const struct options *options, const char *section)
{
    SCOPED(scoped_free) char *key = normal_key(section + strspn(section, " \t"));
    size_t length = strcspn(key, " \t");
    key[length - (length && key[length - 1] == 's')] = '\0';
    struct setting list = find(options, key);
    bool has_pairs = list.row && list.row->argument && !strcmp(list.row->argument, "NAME=VALUE");
    return has_pairs ? list : (struct setting){0};
}

/* The options take the value over. */
static bool store(struct options *options, struct setting setting, char *value, struct error *error)
{
    arrput(options->values, value);
    arrput(options->given, ((struct option_given){setting.row, value, 0}));
    return setting.row->parse(value, setting.field, error) ||
           FAIL_CONTEXT(error, "%s", setting.row->name);
}

static bool apply(struct options *options, const char *section, const char *typed,
                  const char *value, struct error *error)
{
    SCOPED(scoped_free) char *key = normal_key(typed);
    SCOPED(scoped_free) char *plain = unquoted(value);
    struct setting setting = find(options, key);
    struct setting list = list_of(options, section);
    if (list.row && setting.row && setting.row != list.row)
        return FAIL(error,
                    "'%s' is a setting, but stands under [%s]; move it above that line, or "
                    "write '%s = %s=%s'",
                    typed, section, list.row->name, typed, plain);
    if (setting.row)
        return store(options, setting, text_copy(plain), error);
    if (list.row)
        return store(options, list, text_format("%s=%s", typed, plain), error);

    const struct option_row *near = options_nearest(options, IN_SETTINGS, key);
    if (near)
        return FAIL(error, "unknown key '%s'; did you mean '%s'?", typed, near->name);
    return FAIL(error, "unknown key '%s'; the keys are the long options in --help%s", typed,
                list_of(options, "labels").row ? ", and labels go under [labels]" : "");
}

static int on_line(void *context, const char *section, const char *key, const char *value)
{
    struct reading *reading = context;
    reading->failed = !apply(reading->options, section, key, value, reading->error);
    if (!reading->failed)
        arrlast(reading->options->given).line = reading->line;
    return !reading->failed;
}

/* inih does not tell its handler which line it is at. */
static char *next_line(char *line, int room, void *context)
{
    struct reading *reading = context;
    if (!*reading->rest)
        return NULL;
    size_t length = strcspn(reading->rest, "\n");
    length += reading->rest[length] != 0;
    snprintf(line, room, "%.*s", (int)length, reading->rest);
    reading->rest += length;
    reading->line++;
    return line;
}

/* inih takes neither a lone CR for a line's end, nor the no-break space of pasted text for a space.
 */
static void plain_whitespace(char *text)
{
    static const char no_break_space[] = "\u00a0";
    char *end = text;
    for (; *text; text++)
        if (strncmp(text, no_break_space, strlen(no_break_space)) == 0) {
            *end++ = ' ';
            text++;
        } else {
            *end++ = (char)(*text == '\r' && text[1] != '\n' ? '\n' : *text);
        }
    *end = '\0';
}

/* inih would take the rest of an overlong line for another line. */
static bool check_lines(const char *text, const char *path, struct error *error)
{
    for (int line = 1; *text; line++) {
        size_t length = strcspn(text, "\n");
        if (length > LINE_LIMIT)
            return FAIL(error, "%s:%d: the line is longer than the limit of %d bytes", path, line,
                        LINE_LIMIT);
        text += length + (text[length] != 0);
    }
    return true;
}

bool settings_read(struct options *options, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *content = NULL;
    if (!file_read(path, FILE_LIMIT, &content, error))
        return false;
    if (strlen((char *)content) != arrlenu(content))
        return FAIL(error, "%s is not plain text; save it as UTF-8", path);
    plain_whitespace((char *)content);
    if (!check_lines((char *)content, path, error))
        return false;

    /* Debian's inih takes its options at run time. An indented line is a key like any other. */
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = ";#";
    ini_max_line = LINE_LIMIT + sizeof "\n";
    ini_stop_on_first_error = true;

    struct reading reading = {options, error, .rest = (char *)content};
    int line = ini_parse_stream(next_line, &reading, on_line, &reading);
    if (line == 0)
        return true;
    if (!reading.failed)
        error_set(error, "expected 'key = value', a [section] or a # comment");
    error->wrong_call = false;
    return FAIL_CONTEXT(error, "%s:%d", path, line);
}
