/* Parsing first collects the flags, since they may name the settings file or only ask for help.
 * It then applies the file, the environment and the flags, in that order, each through its row's
 * parser.
 *
 * The first mistake ends it. The error names the flag, the variable, or the file and its line. */
#include "common/base/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/quantity.h"
#include "common/base/settings.h"
#include "common/base/text.h"

enum { FLAG_HELP = 'h', FLAG_VERSION = 256, FLAG_CONFIG, FLAG_CHECK, FLAG_FIRST_ROW };

struct flag {
    const struct option_row *row;
    void *field;
    int code;
    const char *value;
};

/* The table in getopt's form, and what the command line gave. */
struct parser {
    struct flag *known;
    struct option *long_flags;
    char *letters;
    struct flag *given;
    const char *config;
};

bool option_switch(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};
    for (size_t index = 0; index < LENGTH(words); index++)
        if (strcasecmp(text, words[index]) == 0) {
            *(bool *)field = index % 2;
            return true;
        }
    return FAIL_WRONG_CALL(error, "'%s' is neither yes nor no", text);
}

bool option_text(const char *text, void *field, struct error *error)
{
    *(const char **)field = text;
    return *text || FAIL_WRONG_CALL(error, "the value is empty");
}

bool option_texts(const char *text, void *field, struct error *error)
{
    return option_text(text, arraddnptr(*(const char ***)field, 1), error);
}

bool option_number(const char *text, void *field, struct error *error)
{
    uint64_t number;
    if (!quantity_parse_number(text, INT32_MAX, &number, error))
        return false;
    *(uint32_t *)field = number;
    return true;
}

bool option_duration(const char *text, void *field, struct error *error)
{
    return quantity_parse_duration(text, field, error);
}

bool option_size(const char *text, void *field, struct error *error)
{
    return quantity_parse_size(text, field, error);
}

const char *options_nearest(const struct options *options, enum option_places place,
                            const char *typed)
{
    const char *nearest = NULL;
    for (const struct option_group *group = options->groups; group->rows; group++)
        for (const struct option_row *row = group->rows; row->name; row++)
            if (group->places & place)
                nearest = text_nearer(typed, nearest, row->name);
    return nearest;
}

static void print_flag(const struct option_row *row)
{
    int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
    width += printf("--%s %s", row->name, row->argument ? row->argument : "");
    printf("%*s %s", width < 28 ? 28 - width : 0, "", row->help);
    if (row->environment)
        printf(" (or $%s)", row->environment);
    putchar('\n');
}

static void print_help(const struct options *options)
{
    printf("%s\n", options->usage);
    for (const struct option_group *group = options->groups; group->rows; group++) {
        if (!(group->places & IN_FLAGS))
            continue;
        printf("\n%s:\n", group->title);
        for (const struct option_row *row = group->rows; row->name; row++)
            print_flag(row);
    }
    putchar('\n');
    if (options->settings_path) {
        SCOPED(scoped_free) char *help = text_format("settings (%s)", options->settings_path);
        print_flag(&(struct option_row){.name = "config", .argument = "FILE", .help = help});
    }
    if (options->offers_check)
        print_flag(
            &(struct option_row){.name = "check-config", .help = "check the settings and exit"});
    print_flag(&(struct option_row){.name = "help", .letter = 'h', .help = "show this help"});
    print_flag(&(struct option_row){.name = "version", .help = "show the version"});
}

static void add_long_flag(struct parser *parser, const char *name, bool has_argument, int code)
{
    struct option flag = {name, has_argument ? required_argument : no_argument, NULL, code};
    arrput(parser->long_flags, flag);
}

static void parser_prepare(struct parser *parser, const struct options *options)
{
    parser->letters = text_copy(options->command_follows ? "+:h" : ":h");
    for (const struct option_group *group = options->groups; group->rows; group++)
        for (const struct option_row *row = group->rows; row->name; row++) {
            if (!(group->places & IN_FLAGS))
                continue;
            int code = row->letter ? row->letter : FLAG_FIRST_ROW + (int)arrlen(parser->known);
            struct flag flag = {row, (char *)group->target + row->offset, code, NULL};
            arrput(parser->known, flag);
            add_long_flag(parser, row->name, row->argument, code);
            if (row->letter)
                text_append(&parser->letters, "%c%s", row->letter, row->argument ? ":" : "");
        }
    add_long_flag(parser, "help", false, FLAG_HELP);
    add_long_flag(parser, "version", false, FLAG_VERSION);
    if (options->settings_path)
        add_long_flag(parser, "config", true, FLAG_CONFIG);
    if (options->offers_check)
        add_long_flag(parser, "check-config", false, FLAG_CHECK);
    add_long_flag(parser, NULL, false, 0);
}

static void parser_clear(struct parser *parser)
{
    arrfree(parser->known);
    arrfree(parser->long_flags);
    arrfree(parser->given);
    free(parser->letters);
}

/* `word` is the argument that getopt has just finished, or "" if it is in the middle of one. */
static bool fail_unknown(const struct options *options, const char *word, struct error *error)
{
    if (optopt && strncmp(word, "--", 2) != 0)
        return FAIL_WRONG_CALL(error, "unknown option -%c; see --help", optopt);
    if (optopt)
        return FAIL_WRONG_CALL(error, "%s: this option takes no value", word);
    const char *typed = word + strspn(word, "-");
    SCOPED(scoped_free) char *name = text_format("%.*s", (int)strcspn(typed, "="), typed);
    const char *near = options_nearest(options, IN_FLAGS, name);
    if (near)
        return FAIL_WRONG_CALL(error, "unknown option %s; did you mean --%s?", word, near);
    return FAIL_WRONG_CALL(error, "unknown option %s; see --help", word);
}

static bool collect_flags(struct parser *parser, struct options *options, int argc, char **argv,
                          struct error *error)
{
    optind = 0;
    int code;
    for (int before = 1;
         (code = getopt_long(argc, argv, parser->letters, parser->long_flags, NULL)) != -1;
         before = optind) {
        if (code == '?')
            return fail_unknown(options, optind > before ? argv[optind - 1] : "", error);
        if (code == ':')
            return FAIL_WRONG_CALL(error, "%s needs a value", argv[optind - 1]);
        if (code == FLAG_HELP)
            print_help(options);
        if (code == FLAG_VERSION)
            printf("%s %s\n", program_invocation_short_name, KVMFLEET_VERSION);
        options->answered = code == FLAG_HELP || code == FLAG_VERSION;
        if (options->answered)
            return true;
        if (code == FLAG_CONFIG)
            parser->config = optarg;
        options->only_checks |= code == FLAG_CHECK;
        array_each(flag, parser->known)
            if (flag->code == code) {
                flag->value = flag->row->argument ? optarg : "yes";
                arrput(parser->given, *flag);
            }
    }
    options->operands = argv + optind;
    options->operand_count = argc - optind;
    return true;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    SCOPED(parser_clear) struct parser parser = {0};
    parser_prepare(&parser, options);
    if (!collect_flags(&parser, options, argc, argv, error))
        return false;
    if (options->answered)
        return true;

    if (!parser.config && options->settings_path && access(options->settings_path, F_OK) == 0)
        parser.config = options->settings_path;
    options->settings_read = parser.config;
    if (parser.config && !settings_read(options, parser.config, error))
        return false;
    array_each(flag, parser.known) {
        const char *value = flag->row->environment ? getenv(flag->row->environment) : NULL;
        if (value && *value && !flag->row->parse(value, flag->field, error))
            return FAIL_CONTEXT(error, "$%s", flag->row->environment);
    }
    array_each(flag, parser.given) {
        arrput(options->given, ((struct option_given){flag->row, flag->value, 0}));
        if (!flag->row->parse(flag->value, flag->field, error))
            return FAIL_CONTEXT(error, "--%s", flag->row->name);
    }
    return true;
}

bool options_blame(const struct options *options, const char *key, const char *other_key,
                   struct error *error)
{
    int line = 0;
    array_each(given, options->given)
        if (strcmp(given->row->name, key) == 0 || strcmp(given->row->name, other_key) == 0)
            line = given->line;
    error->wrong_call = !line;
    return line && FAIL_CONTEXT(error, "%s:%d", options->settings_read, line);
}

bool options_confirm(const struct options *options)
{
    if (options->settings_read)
        log_line("%s: the settings are valid", options->settings_read);
    else
        log_line("there is no %s; the settings are valid without it", options->settings_path);
    return true;
}

void options_clear(struct options *options)
{
    text_free_all(&options->values);
    arrfree(options->given);
}
