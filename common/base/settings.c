/* The file is read whole. Each line is matched against one pattern, and its value goes to the
 * option of that name. The first mistake ends the reading. No INI library reads all that the manual
 * promises: quotes around what looks like a comment, indents, and errors with their lines. */
#include "common/base/settings.h"

#include <string.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum { FILE_LIMIT = 1 << 20 };

/* The parts of a line, numbered as the pattern's groups. */
enum part { SECTION = 1, KEY, PLAIN, PAIR_NAME, QUOTE, QUOTED, CLOSING_QUOTE, EXCESS };

#define COMMENT " (?<!\\S) [;#] "
static const char line_pattern[] =
    "(?xs) ^ (?: \\xef\\xbb\\xbf )? \\s*+"        /* a byte order mark and an indent */
    "(?: $ | [;#]"                                /* nothing, or a comment */
    "  | \\[ ([^]]*) ]"                           /* SECTION */
    "  | (?!\\[) ((?: (?!" COMMENT ") [^=:] )*?)" /* KEY */
    "    \\s* [=:] \\s*+"
    "    (?= (.*?) \\s* (?:" COMMENT "| $ ) )" /* PLAIN, the value if it has no quotes */
    "    (?: ((?![\"']) (?: (?!" COMMENT ") [^=] )* = \\s*)?" /* PAIR_NAME, in NAME="VALUE" */
    "        ([\"']) ((?: (?!\\5) . | \\5\\5 )*+)"            /* QUOTE, QUOTED */
    "        (\\5)? \\s*+ ([^;#])? )? )";                     /* CLOSING_QUOTE, EXCESS */

struct line {
    const char *text;
    pcre2_match_data *match;
};

static bool has(struct line line, enum part part)
{
    return pcre2_substring_length_bynumber(line.match, part, NULL) == 0;
}

/* The caller frees it. A part that is not there is empty. */
static char *copy_of(struct line line, enum part part)
{
    if (!has(line, part))
        return text_copy("");
    const size_t *edges = pcre2_get_ovector_pointer(line.match) + 2 * (size_t)part;
    return text_format("%.*s", (int)(edges[1] - edges[0]), line.text + edges[0]);
}

static char *normal_key(const char *typed)
{
    char *key = text_lower(typed, strlen(typed));
    for (char *underscore = key; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return key;
}

/* Of a NAME=VALUE pair, the VALUE alone may be quoted. Inside quotes, two stand for one. */
static bool read_value(struct line line, bool is_pair, char **value, struct error *error)
{
    if (!has(line, QUOTE) || (has(line, PAIR_NAME) && !is_pair)) {
        *value = copy_of(line, PLAIN);
        return true;
    }
    SCOPED(scoped_free) char *quote = copy_of(line, QUOTE);
    if (!has(line, CLOSING_QUOTE))
        return FAIL(error, "the value's closing %s is missing", quote);
    if (has(line, EXCESS))
        return FAIL(error, "text follows the value's closing %s; inside quotes, write it twice",
                    quote);
    SCOPED(scoped_free) char *quoted = copy_of(line, QUOTED);
    *value = copy_of(line, PAIR_NAME);
    for (const char *letter = quoted; *letter; letter += 1 + (*letter == *quote))
        text_append(value, "%c", *letter);
    return true;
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

static bool apply(struct options *options, struct line line, const char *section,
                  struct error *error)
{
    SCOPED(scoped_free) char *typed = copy_of(line, KEY);
    SCOPED(scoped_free) char *key = normal_key(typed);
    struct setting setting = find(options, key);
    SCOPED(scoped_free) char *plain = NULL;
    if (!read_value(line, takes_pairs(setting), &plain, error))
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

    const char *near = options_nearest(options, IN_SETTINGS, key);
    if (near)
        return FAIL(error, "unknown key '%s'; did you mean '%s'?", typed, near);
    return FAIL(error, "unknown key '%s'; the keys are the long options in --help%s", typed,
                list_of(options, "labels").row ? ", and labels go under [labels]" : "");
}

/* A lone CR ends a line, and pasted text has no-break spaces. */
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

/* Returns the number of the line that is wrong, or zero. */
static int apply_lines(struct options *options, char *rest, const pcre2_code *pattern,
                       pcre2_match_data *match, struct error *error)
{
    SCOPED(scoped_free) char *section = text_copy("");
    for (int number = 1; rest; number++) {
        struct line line = {strsep(&rest, "\n"), match};
        if (pcre2_match(pattern, (PCRE2_SPTR)line.text, strlen(line.text), 0, 0, match, NULL) < 0) {
            error_set(error, "expected 'key = value', a [section] or a # comment");
            return number;
        }
        if (has(line, SECTION)) {
            free(section);
            section = copy_of(line, SECTION);
        } else if (has(line, KEY)) {
            if (!apply(options, line, section, error))
                return number;
            arrlast(options->given).line = number;
        }
    }
    return 0;
}

bool settings_read(struct options *options, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *content = NULL;
    if (!file_read(path, FILE_LIMIT, &content, error))
        return false;
    if (strlen((char *)content) != arrlenu(content))
        return FAIL(error, "%s is not plain text; save it as UTF-8", path);
    plain_whitespace((char *)content);

    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)line_pattern, PCRE2_ZERO_TERMINATED, 0,
                                        &(int){0}, &(size_t){0}, NULL);
    pcre2_match_data *match = pcre2_match_data_create(EXCESS + 1, NULL);
    int wrong_line = apply_lines(options, (char *)content, pattern, match, error);
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
    if (!wrong_line)
        return true;
    error->wrong_call = false;
    return FAIL_CONTEXT(error, "%s:%d", path, wrong_line);
}
