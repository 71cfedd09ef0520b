#include "common/base/settings.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum { FILE_LIMIT = 1 << 20, LINE_LIMIT = 4096 };

/* Only Debian's inih has this. Elsewhere a line holds 199 bytes. */
extern int ini_max_line __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

struct reading {
    struct options *options;
    struct error *error;
    const char *whole_line; /* with what looks like a comment, up to a newline */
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

static bool is_quote(char letter)
{
    return letter == '"' || letter == '\'';
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\v\f\r");
}

/* Appends what stands between the quote at `text` and its partner. Two in a row stand for one. */
static bool append_quoted(char **value, const char *text, struct error *error)
{
    const char stops[] = {*text, '\n', '\0'};
    do {
        size_t length = strcspn(++text, stops);
        if (text[length] != *stops)
            return FAIL(error, "the value's closing %c is missing", *stops);
        bool is_doubled = text[length + 1] == *stops;
        text_append(value, "%.*s", (int)length + is_doubled, text);
        text += length + 1;
    } while (*text == *stops);
    return strchr(";#\n", *skip_blanks(text)) ||
           FAIL(error, "text follows the value's closing %c; inside quotes, write it twice",
                *stops);
}

/* inih knows no quotes, so its `plain` value may end early, and a quoted one is taken from the
 * line. Of a NAME=VALUE pair, the VALUE alone may be quoted. */
static bool read_value(const char *line, const char *plain, bool is_pair, char **value,
                       struct error *error)
{
    const char *start = skip_blanks(strpbrk(line, "=:") + 1);
    const char *quote = start;
    if (is_pair && !is_quote(*start) && strchr(plain, '='))
        quote = skip_blanks(strchr(start, '=') + 1);
    if (!is_quote(*quote)) {
        *value = text_copy(plain);
        return true;
    }
    *value = text_format("%.*s", (int)(quote - start), start);
    return append_quoted(value, quote, error);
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

static bool takes_pairs(struct setting setting)
{
    return setting.row && setting.row->argument && !strcmp(setting.row->argument, "NAME=VALUE");
}

/* The list of pairs that a section such as [labels] stands for. Other sections are decoration. */
static struct setting list_of(const struct options *options, const char *section)
{
    SCOPED(scoped_free) char *key = normal_key(section + strspn(section, " \t"));
    size_t length = strcspn(key, " \t");
    key[length - (length && key[length - 1] == 's')] = '\0';
    struct setting list = find(options, key);
    return takes_pairs(list) ? list : (struct setting){0};
}

/* The options take the value over. */
static bool store(struct options *options, struct setting setting, char *value, struct error *error)
{
    arrput(options->values, value);
    arrput(options->given, ((struct option_given){setting.row, value, 0}));
    return setting.row->parse(value, setting.field, error) ||
           FAIL_CONTEXT(error, "%s", setting.row->name);
}

static bool apply(struct options *options, const char *line, const char *section, const char *typed,
                  const char *value, struct error *error)
{
    SCOPED(scoped_free) char *key = normal_key(typed);
    struct setting setting = find(options, key);
    SCOPED(scoped_free) char *plain = NULL;
    if (!read_value(line, value, takes_pairs(setting), &plain, error))
        return FAIL_CONTEXT(error, "%s", typed);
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
    reading->failed =
        !apply(reading->options, reading->whole_line, section, key, value, reading->error);
    if (!reading->failed)
        arrlast(reading->options->given).line = reading->line;
    return !reading->failed;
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

static size_t length_before_comment(const char *line)
{
    size_t length = 0;
    while (line[length] && line[length] != '\n' &&
           !(strchr(";#", line[length]) && (!length || isspace((unsigned char)line[length - 1]))))
        length++;
    return length;
}

/* Builds of inih differ in what they make of an indent, a # after a value, an overlong line and
 * the lines after an error. It gets none of these. */
static char *next_line(char *buffer, int size, void *context)
{
    struct reading *reading = context;
    if (reading->failed || !*reading->rest)
        return NULL;
    reading->line++;
    const char *line = reading->rest + strspn(reading->rest, " \t\v\f");
    const char *end = strchrnul(line, '\n');
    reading->whole_line = line;
    reading->rest = end + (*end != 0);
    size_t length = length_before_comment(line);
    if (length >= (size_t)size) {
        error_set(reading->error, "the line is longer than the limit of %d bytes", size - 1);
        reading->failed = true;
        return NULL;
    }
    memcpy(buffer, line, length);
    buffer[length] = '\0';
    return buffer;
}

bool settings_read(struct options *options, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *content = NULL;
    if (!file_read(path, FILE_LIMIT, &content, error))
        return false;
    if (strlen((char *)content) != arrlenu(content))
        return FAIL(error, "%s is not plain text; save it as UTF-8", path);
    plain_whitespace((char *)content);
    if (&ini_max_line)
        ini_max_line = LINE_LIMIT + 1;

    struct reading reading = {options, error, .rest = (char *)content};
    int line = ini_parse_stream(next_line, &reading, on_line, &reading);
    if (!line && !reading.failed)
        return true;
    if (line && !(reading.failed && line == reading.line))
        error_set(error, "expected 'key = value', a [section] or a # comment");
    error->wrong_call = false;
    return FAIL_CONTEXT(error, "%s:%d", path, line ? line : reading.line);
}
