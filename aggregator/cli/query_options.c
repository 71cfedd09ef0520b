#include "aggregator/cli/query_options.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#include "aggregator/cli/moment.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"
#include "common/samples/kallsyms.h"

bool option_words(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_array) char **words = text_split(text, ", ");
    array_each(word, words)
        arrput(*(char ***)field, *word);
    return words || FAIL_WRONG_CALL(error, "the value is empty");
}

static bool parse_numbers(const char *text, void *field, struct error *error)
{
    SCOPED(text_free_all) char **words = NULL;
    if (!option_words(text, &words, error))
        return false;
    array_each(word, words)
        if (!option_number(*word, arraddnptr(*(uint32_t **)field, 1), error))
            return false;
    return true;
}

bool option_label(const char *text, void *field, struct error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL_WRONG_CALL(error, "'%s' is not of the form NAME=VALUE", text);
    Wire__Label *label = NEW(Wire__Label);
    wire__label__init(label);
    label->name = text_format("%.*s", (int)(equals - text), text);
    label->value = text_copy(equals + 1);
    arrput(*(Wire__Label ***)field, label);
    return true;
}

void option_free_labels(Wire__Label ***labels)
{
    array_each(label, *labels)
        message_free(*label);
    arrfree(*labels);
}

bool option_moment(const char *text, void *field, struct error *error)
{
    struct typed_moment *typed = field;
    typed->given = true;
    return moment_parse(text, clock_wall_ns(), &typed->moment, error);
}

/* Without a percent sign, 0.7 and 70 both have one sensible meaning, and 1 has two. */
bool option_share(const char *text, void *field, struct error *error)
{
    double *share = field;
    char *rest;
    double number = strtod(text, &rest);
    rest += strspn(rest, " ");
    bool is_percent = *rest == '%';
    rest += is_percent + strspn(rest + is_percent, " ");
    if (!is_percent && !*rest && number == 1)
        return FAIL_WRONG_CALL(error, "'%s' is ambiguous; write 1%% or 100%%", text);
    *share = is_percent || number > 1 ? number / 100 : number;
    return (!*rest && *share > 0 && *share <= 1) ||
           FAIL_WRONG_CALL(error, "'%s' is not a share above 0%% and up to 100%%", text);
}

bool option_span(const char *text, void *field, struct error *error)
{
    return option_duration(text, field, error) &&
           (*(uint64_t *)field || FAIL_WRONG_CALL(error, "it must be longer than zero"));
}

bool option_event(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_free) char *known = NULL;
    for (uint32_t event = 0; event < EVENT_COUNT; event++) {
        *(uint32_t *)field = event;
        if (strcasecmp(text, event_kinds[event].name) == 0)
            return true;
        text_join(&known, ", ", "%s", event_kinds[event].name);
    }
    return FAIL_WRONG_CALL(error, "unknown event '%s'; choose from %s", text, known);
}

static const struct format_kind {
    const char *name;
    const char *command; /* one that has it */
} format_kinds[] = {
    [FORMAT_TABLE] = {"table", NULL},
    [FORMAT_JSON] = {"json", NULL},
    [FORMAT_CSV] = {"csv", NULL},
    [FORMAT_FOLDED] = {"folded", "report"},
    [FORMAT_HTML] = {"html", "capacity"},
    [FORMAT_JSON_LINES] = {"jsonl", "export"},
    [FORMAT_RECORDING] = {"recording", "export"},
};

static bool parse_format(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_free) char *known = NULL;
    for (size_t format = 0; format < LENGTH(format_kinds); format++) {
        *(enum format *)field = format;
        if (strcasecmp(text, format_kinds[format].name) == 0)
            return true;
        text_join(&known, ", ", "%s", format_kinds[format].name);
    }
    return FAIL_WRONG_CALL(error, "unknown format '%s'; choose from %s", text, known);
}

bool option_kallsyms(const char *text, void *field, struct error *error)
{
    struct kallsyms **kallsyms = field;
    kallsyms_free(*kallsyms);
    *kallsyms = kallsyms_read(text, error);
    return *kallsyms;
}

#define SOURCE(field) .offset = offsetof(struct source_options, field)
#define OPTIONS(field) .offset = offsetof(struct query_options, field)
#define TYPED(field) OPTIONS(typed.field)

const struct option_row aggregator_rows[] = {
    {"server", "HOST:PORT", "the aggregator", option_text, SOURCE(server),
     .environment = "KVMFLEET_SERVER"},
    {"identity", "FILE", "a reader's or operator's PEM file", option_text, SOURCE(identity.path),
     .environment = "KVMFLEET_IDENTITY"},
    IDENTITY_FILE_OPTIONS(offsetof(struct source_options, identity), "KVMFLEET_IDENTITY_KEY",
                          "KVMFLEET_IDENTITY_CA"),
    {0},
};

static const struct option_row threshold_rows[] = {
    {"threshold", "NAME=VALUE", "when a rule fires; see `kvmfleet explain --rules`; repeatable",
     option_texts, OPTIONS(thresholds)},
    {0},
};

static bool ignore(const char *text, void *field, struct error *error)
{
    (void)text, (void)field, (void)error;
    return true;
}

const struct option_row unused_settings_rows[] = {{"threshold", "NAME=VALUE", .parse = ignore},
                                                  {0}};

static const struct option_row input_rows[] = {
    {"input", "FILE", "a recording, perf.data or trace.dat; - is a pipe; repeatable", option_texts,
     SOURCE(inputs), .letter = 'i'},
    KALLSYMS_OPTION(offsetof(struct source_options, kallsyms)),
    {"local", NULL, "watch this host, with the agent beside this program", option_switch,
     SOURCE(local)},
    {"for", "DURATION", "how long to read this host (5s) or a pipe", option_span, SOURCE(for_ns)},
    {0},
};

static const struct option_row filter_rows[] = {
    {"host", "NAME", "only this host; repeatable", option_texts, TYPED(hosts)},
    {"guest", "NAME|UUID", "only this guest; repeatable", option_texts, TYPED(guests)},
    {"pid", "PID,...", "only the guests that these processes run", parse_numbers, TYPED(pids)},
    {"vcpu", "N,...", "only these vCPUs", parse_numbers, TYPED(vcpus)},
    {"label", "NAME=VALUE", "only hosts or guests with this label; repeatable", option_label,
     TYPED(labels)},
    {"key", "REGEX", "only keys that match", option_text, OPTIONS(filter.key_pattern)},
    {0},
};

static const struct option_row time_rows[] = {
    {"since", "TIME", "90s, 2h, 7d, a date, or a date and time", option_moment, TYPED(since)},
    {"until", "TIME", "the end of the window (now)", option_moment, TYPED(until)},
    {"at", "TIME", "look at one moment", option_moment, TYPED(at)},
    {"resolution", "TIME", "read the archive by 1s, 1m, 1h or 1d (as suits the window)",
     option_duration, OPTIONS(query.resolution_ns)},
    {0},
};

static const struct option_row output_rows[] = {
    {"sort", "COLUMN", "see `kvmfleet columns`", option_text, OPTIONS(selection.sort)},
    {"reverse", NULL, "turn the order round", option_switch, TYPED(reverse)},
    {"limit", "N", "at most this many rows; 0 is all", option_number, TYPED(limit)},
    {"format", "FORMAT", "table, json or csv; some commands have more", parse_format,
     OPTIONS(format)},
    {"redact", NULL, "hide the guests that the filter leaves out, and the hosts' own figures",
     option_switch, TYPED(redact)},
    {0},
};

static const struct option_row column_rows[] = {
    {"columns", "COLUMN,...", "show only these; +COLUMN adds to the usual ones",
     column_choice_parse, OPTIONS(columns)},
    {0},
};

static const struct option_row choice_rows[] = {
    {"event", "EVENT", "what to count (vmexit); see `kvmfleet columns`", option_event,
     OPTIONS(selection.event)},
    {"by", "COLUMN,...", "key, class, host, guest, pid, vcpu, cpu or a label", option_words,
     TYPED(by)},
    {0},
};

/* The user's settings file if there is one, or else the machine's. */
static char *find_settings(void)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    char *path = NULL;
    if (folder && *folder == '/')
        path = text_format("%s/kvmfleet/kvmfleet.conf", folder);
    else if (home && *home)
        path = text_format("%s/.config/kvmfleet/kvmfleet.conf", home);
    if (!path || access(path, F_OK) != 0)
        text_replace(&path, "/etc/kvmfleet/kvmfleet.conf");
    return path;
}

bool command_start(struct options *parsed, const char *usage, const struct option_group *groups,
                   int argc, char **argv, struct error *error)
{
    for (const struct option_group *group = groups; group->rows && !parsed->values; group++)
        if (group->places & IN_SETTINGS)
            arrput(parsed->values, find_settings());
    parsed->settings_path = parsed->values ? parsed->values[0] : NULL;
    parsed->usage = usage;
    parsed->groups = groups;
    bool is_valid = options_parse(parsed, argc, argv, error);
    parsed->groups = NULL;
    return is_valid && !parsed->answered;
}

bool command_mentions(char **argv, const char *flag)
{
    while (*argv && strcmp(*argv, flag) != 0)
        argv++;
    return *argv;
}

static Wire__Moment *given_moment(struct typed_moment *typed)
{
    return typed->given ? &typed->moment : NULL;
}

static void build_query(struct query_options *options)
{
    struct typed_options *typed = &options->typed;
    Wire__Filter *filter = &options->filter;
    SET_REPEATED(filter, hosts, (char **)typed->hosts);
    SET_REPEATED(filter, guests, (char **)typed->guests);
    SET_REPEATED(filter, pids, typed->pids);
    SET_REPEATED(filter, vcpus, typed->vcpus);
    SET_REPEATED(filter, labels, typed->labels);

    Wire__Selection *selection = typed->tables[0] = &options->selection;
    SET_REPEATED(selection, by, typed->by);
    selection->reverse = typed->reverse;
    options->has_limit = typed->limit != UINT32_MAX;
    selection->limit = options->has_limit ? typed->limit : 0;

    options->query.since = given_moment(&typed->since);
    options->query.until = given_moment(&typed->until);
    options->query.at = given_moment(&typed->at);
    options->query.filter = filter;
    options->query.tables = typed->tables;
    options->query.n_tables = 1;

    wire__redaction__init(&options->redaction);
    options->redaction.guests = filter;
    options->source.redaction = typed->redact ? &options->redaction : NULL;
}

bool query_options_connect(struct query_options *options, enum source_mode mode,
                           struct error *error)
{
    options->conversation = conversation_open(&options->source, mode, error);
    return options->conversation;
}

void query_options_hide_others(struct query_options *options, Wire__Filter *chosen)
{
    if (options->source.redaction)
        return;
    options->redaction.guests = chosen;
    options->redaction.is_lenient = true;
    options->source.redaction = &options->redaction;
}

size_t query_options_limit(const struct query_options *options, size_t count, size_t usual)
{
    bool is_usual = !options->has_limit && options->format == FORMAT_TABLE;
    return MIN(count, (is_usual ? usual : options->selection.limit) ?: SIZE_MAX);
}

struct sheet query_options_sheet(const struct query_options *options, sheet_filler *fill,
                                 const void *context, size_t count, size_t usual,
                                 const char *for_people)
{
    size_t shown = query_options_limit(options, count, usual);
    return (struct sheet){fill,
                          context,
                          .row_count = shown,
                          .format = options->format,
                          .columns = options->format == FORMAT_TABLE ? text_copy(for_people) : NULL,
                          .choice = &options->columns,
                          .left_out = count - shown,
                          .is_reversed = options->selection.reverse};
}

bool query_options_name_server(const struct source_options *source, char **argv)
{
    for (char **word = argv; *word && source->server; word++)
        if ((uintptr_t)source->server - (uintptr_t)*word < strlen(*word))
            return true;
    return false;
}

static bool check(struct query_options *options, const struct query_command *command, char **argv,
                  struct error *error)
{
    const struct options *parsed = &options->parsed;
    int wanted = command->operand ? 1 : 0;
    if (parsed->operand_count < wanted)
        return FAIL_WRONG_CALL(error, "%s needs a %s; see --help", argv[0], command->operand);
    if (parsed->operand_count > wanted)
        return FAIL_WRONG_CALL(error, "unexpected argument '%s'; see --help",
                               parsed->operands[wanted]);
    if (query_options_name_server(&options->source, argv) + options->source.local +
            (options->source.inputs != NULL) >
        1)
        return FAIL_WRONG_CALL(error, "choose one source: --server, -i or --local");
    if (options->source.kallsyms && !options->source.inputs)
        return FAIL_WRONG_CALL(error, "--kallsyms goes with -i; an agent names functions itself");
    const struct format_kind *format = &format_kinds[options->format];
    if (format->command && !(command->more_formats & 1U << options->format))
        return FAIL_WRONG_CALL(error, "%s has no %s format; use `kvmfleet %s`", argv[0],
                               format->name, format->command);
    int pipes = 0;
    array_each(input, options->source.inputs)
        pipes += strcmp(*input, "-") == 0;
    if (pipes > 1)
        return FAIL_WRONG_CALL(error, "standard input can be read only once");
    if (options->columns.names && options->format == FORMAT_FOLDED)
        return FAIL_WRONG_CALL(error, "folded stacks have no place for --columns");
    if (command->columns == COLUMNS_OF_QUERY && !column_choice_resolve(&options->columns, error))
        return false;
    if (options->query.at && (options->query.since || options->query.until))
        return FAIL_WRONG_CALL(error, "--at goes with neither --since nor --until");
    return true;
}

bool query_options_start(struct query_options *options, const struct query_command *command,
                         int argc, char **argv, struct error *error)
{
    wire__query__init(&options->query);
    wire__filter__init(&options->filter);
    wire__selection__init(&options->selection);
    options->typed.limit = UINT32_MAX;
    const struct option_group groups[] = {
        {"Options", command->rows ? command->rows : choice_rows, command->target,
         command->rows ? IN_FLAGS : 0},
        {"Rows", choice_rows, options, command->chooses_rows ? IN_FLAGS : 0},
        {"Columns", column_rows, options, command->columns == COLUMNS_NONE ? 0 : IN_FLAGS},
        {"Findings", threshold_rows, options, command->diagnoses ? IN_BOTH : IN_SETTINGS},
        {"Source: an aggregator", aggregator_rows, &options->source, IN_BOTH},
        {"Source: recordings or this host", input_rows, &options->source, IN_FLAGS},
        {"Filter", filter_rows, options, IN_FLAGS},
        {"Time", time_rows, options, IN_FLAGS},
        {"Output", output_rows, options, IN_FLAGS},
        {0},
    };
    if (!command_start(&options->parsed, command->usage, groups, argc, argv, error))
        return false;
    build_query(options);
    return check(options, command, argv, error);
}

void query_options_clear(struct query_options *options)
{
    struct typed_options *typed = &options->typed;
    conversation_close(options->conversation);
    option_free_labels(&typed->labels);
    arrfree(typed->hosts);
    arrfree(typed->guests);
    arrfree(typed->pids);
    arrfree(typed->vcpus);
    text_free_all(&typed->by);
    column_choice_clear(&options->columns);
    arrfree(options->thresholds);
    arrfree(options->source.inputs);
    kallsyms_free(options->source.kallsyms);
    options_clear(&options->parsed);
}
