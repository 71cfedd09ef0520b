/* A plan for people and for scripts: what becomes of each host, the moves, and their commands. */
#include "aggregator/analysis/levels.h"
#include "aggregator/analysis/remedies/platform.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/paragraph.h"
#include "aggregator/cli/rebalance/plan.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum { NAMES_IN_A_LIST = 8 };

static const struct {
    const char *name;
    const char *text;
} obstacles[OBSTACLE_COUNT] = {
    [OBSTACLE_MOVED_LATELY] = {"moved-lately", "Moved lately"},
    [OBSTACLE_NEW] = {"new", "Too new to judge"},
    [OBSTACLE_CONFINED] = {"confined", "Waits while the host has idle CPUs, so may be pinned"},
    [OBSTACLE_KEPT] = {"kept", "Named by --keep"},
    [OBSTACLE_PASSTHROUGH] = {"passthrough", "Has a passed-through device"},
    [OBSTACLE_PINNED] = {"pinned", "Has CPUs of its own"},
    [OBSTACLE_UNKNOWN] = {"unknown", "Its memory size or CPU use is not known"},
    [OBSTACLE_NO_HOST] =
        {"no-host", "The domain has no other host, or each is drained, silent or short of data"},
    [OBSTACLE_CPU_MODEL] = {"cpu-model", "No other host has a like CPU"},
    [OBSTACLE_APART] = {"apart", "Would join a guest named with it by --apart"},
    [OBSTACLE_ALLOCATION] = {"allocation", "No host has the memory or vCPUs left to allocate (see "
                                           "--ram-allocation-ratio and --cpu-allocation-ratio)"},
    [OBSTACLE_MEMORY_USE] = {"memory-use", "No host has enough memory unused (see --memory)"},
    [OBSTACLE_OVERLOAD] = {"overload", "Would overload any host that has room"},
    [OBSTACLE_SMALL_GAIN] = {"small-gain", "Would gain too little"},
};

enum outcome {
    OUTCOME_NONE,
    OUTCOME_RELIEVED,
    OUTCOME_EASED,
    OUTCOME_NO_MOVE,
    OUTCOME_SETTLED,
    OUTCOME_NOT_CROWDED,
    OUTCOME_UNKNOWN,
    OUTCOME_DRAINED,
    OUTCOME_NOT_DRAINED,
    OUTCOME_BURDENED,
};

static const char *const outcome_names[] = {
    [OUTCOME_RELIEVED] = "relieved",       [OUTCOME_EASED] = "eased",
    [OUTCOME_NO_MOVE] = "no-move",         [OUTCOME_SETTLED] = "settled",
    [OUTCOME_NOT_CROWDED] = "not-crowded", [OUTCOME_UNKNOWN] = "unknown",
    [OUTCOME_DRAINED] = "drained",         [OUTCOME_NOT_DRAINED] = "not-drained",
    [OUTCOME_BURDENED] = "burdened"};

static enum outcome outcome_of(const struct rebalance_plan *plan, const struct plan_host *host)
{
    const struct placement_host *planned = &host->planned;
    if (host->is_drained)
        return host->guests_left ? OUTCOME_NOT_DRAINED : OUTCOME_DRAINED;
    if (plan->drain)
        return planned->after.is_sustained && planned->after.overload > planned->before.overload
                   ? OUTCOME_BURDENED
                   : OUTCOME_NONE;
    if (planned->is_closed || !planned->measured.known_steps)
        return OUTCOME_UNKNOWN;
    if (!planned->measured.is_sustained)
        return host->has_steal ? OUTCOME_NOT_CROWDED : OUTCOME_NONE;
    if (!planned->before.is_sustained)
        return OUTCOME_SETTLED;
    if (!host->moves_off)
        return OUTCOME_NO_MOVE;
    return planned->after.is_sustained ? OUTCOME_EASED : OUTCOME_RELIEVED;
}

static bool lists_guests(enum outcome outcome)
{
    return outcome == OUTCOME_EASED || outcome == OUTCOME_NO_MOVE || outcome == OUTCOME_NOT_DRAINED;
}

static int64_t overloaded_ns(const struct rebalance_plan *plan, const struct strain *strain)
{
    return (int64_t)strain->overloaded_steps * plan->step_ns;
}

static char *summary_of(const struct rebalance_plan *plan, const struct plan_host *host)
{
    const char *name = host->row->host;
    size_t moves = host->moves_off;
    const char *measured = DURATION_TEXT(overloaded_ns(plan, &host->planned.measured));
    const char *after = DURATION_TEXT(overloaded_ns(plan, &host->planned.after));
    SCOPED(scoped_free)
    char *harm = text_format("%s was overloaded for %s, with steal over %g%% of its demand.", name,
                             measured, 100 * plan->rules.steal);
    SCOPED(scoped_free) char *count = text_format("%zu move%s", moves, PLURAL(moves));
    switch (outcome_of(plan, host)) {
    case OUTCOME_RELIEVED:
        if (!host->planned.after.overloaded_steps)
            return text_format("%s %s would end that.", harm, count);
        return text_format("%s %s would leave %s.", harm, count, after);
    case OUTCOME_EASED:
        return text_format("%s %s would ease that and leave %s. No further move helps.", harm,
                           count, after);
    case OUTCOME_NO_MOVE:
        return text_format("%s No move helps.", harm);
    case OUTCOME_SETTLED:
        return text_format("%s Guests have left since, and it needs no move.", harm);
    case OUTCOME_NOT_CROWDED:
        return text_format("%s has steal that a full host does not explain, so no move is advised. "
                           "`kvmfleet explain` looks for quotas, pinning and bursts.",
                           name);
    case OUTCOME_DRAINED:
        return moves ? text_format("%s can be drained in %s.", name, count)
                     : text_format("%s has no guests.", name);
    case OUTCOME_NOT_DRAINED:
        return text_format("%s cannot be drained: %zu of its %zu guests would stay.", name,
                           host->guests_left, host->guests_left + moves);
    case OUTCOME_BURDENED:
        return text_format("%s would then be overloaded for %s of such a window.", name, after);
    default:
        return text_format("%s was not judged: %s.", name,
                           host->planned.is_closed ? "it is silent" : "its CPU load is not known");
    }
}

static char *why_of(const struct plan_move *move)
{
    const struct plan_guest *guest = move->guest;
    const char *source = guest->host->row->host;
    if (guest->host->is_drained)
        return text_format("%s is being drained.", source);
    const struct move_end *from = &move->move.from;
    char *why = text_format("Without it, %s has %.0f%% less overload.", source,
                            100 * (1 - from->after.overload / from->before.overload));
    if (guest->stay->victim && guest->blame >= 0.005)
        text_append(&why, " It caused %.0f%% of the waiting there, and delayed %s most.",
                    100 * guest->blame, guest->stay->victim);
    return why;
}

static char *command_of(const struct plan_move *move)
{
    return platform_migration(move->guest->stay->row, move->target->row->facts);
}

/* People get both figures in one cell too. */
static void add_change(struct line *line, const char *name, enum unit unit, double before,
                       double after, enum format format)
{
    line_add_real(line, line_keep(line, text_format("%s_before", name)), unit, before);
    line_add_real(line, line_keep(line, text_format("%s_after", name)), unit, after);
    if (format != FORMAT_TABLE)
        return;
    char *words = !isfinite(before) ? NULL
                  : unit_kinds[unit].is_percent
                      ? text_format("%.0f%% > %.0f%%", 100 * before, 100 * after)
                      : text_format("%.2f > %.2f", before, after);
    line_add_text(line, name, line_keep(line, words))->style = FIELD_RIGHT;
}

static void fill_move(const struct sheet *sheet, size_t number, struct line *line)
{
    const struct rebalance_plan *plan = sheet->context;
    const struct plan_move *move = number == SHEET_BLANK ? NULL : &plan->moves[number];
    const Wire__Row *row = move ? move->guest->stay->row : &(Wire__Row)WIRE__ROW__INIT;
    const struct move ends = move ? move->move : (struct move){0};
    line_add_integer(line, "move", UNIT_NUMBER, true, number + 1)->style |= FIELD_KEY;
    line_add_text(line, "guest", row->guest)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "uuid", row->uuid);
    line_add_text(line, "from", row->host)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "to", move ? move->target->row->host : NULL)->style =
        FIELD_KEY | FIELD_NAME;
    line_add_text(line, "domain",
                  move ? intern_table_key(&plan->domains, move->target->domain) : NULL);
    line_add_integer(line, "vcpus", UNIT_COUNT, true, row->current_vcpus);
    line_add_integer(line, "memory_bytes", UNIT_BYTES, true, row->memory_bytes);
    line_add_real(line, "demand_cores", UNIT_CORES,
                  move ? levels_of(move->guest->demand, plan->step_count).mean : NAN);
    add_change(line, "from_peak", UNIT_SHARE, ends.from.before.peak, ends.from.after.peak,
               sheet->format);
    add_change(line, "from_steal", UNIT_CORES, ends.from.before.steal, ends.from.after.steal,
               sheet->format);
    add_change(line, "to_peak", UNIT_SHARE, ends.to.before.peak, ends.to.after.peak, sheet->format);
    add_change(line, "to_steal", UNIT_CORES, ends.to.before.steal, ends.to.after.steal,
               sheet->format);
    line_add_real(line, "blame", UNIT_SHARE, move ? move->guest->blame : NAN);
    line_add_text(line, "delays", move ? move->guest->stay->victim : NULL);
    line_add_text(line, "why", move ? line_keep(line, why_of(move)) : NULL);
    line_add_text(line, "command", move ? line_keep(line, command_of(move)) : NULL);
    line_add_text(line, "origin", row->origin);
}

static struct sheet sheet_of_moves(const struct rebalance_plan *plan)
{
    return query_options_sheet(&plan->options, fill_move, plan, arrlenu(plan->moves), 0,
                               "move,guest,from,to,memory_bytes=MEMORY,from_peak=FROM-PEAK,"
                               "to_peak=TO-PEAK,from_steal=FROM-STEAL,to_steal=TO-STEAL");
}

bool rebalance_check_columns(const struct rebalance_plan *plan, struct error *error)
{
    SCOPED(sheet_clear) struct sheet sheet = sheet_of_moves(plan);
    return sheet_check(&sheet, error);
}

static void print_obstacle(const struct rebalance_plan *plan, const struct plan_host *host,
                           enum obstacle obstacle)
{
    SCOPED(scoped_free) char *names = NULL;
    size_t count = 0;
    array_each(guest, plan->guests)
        if (guest->host == host && guest->obstacle == obstacle && count++ < NAMES_IN_A_LIST)
            text_join(&names, ", ", "%s", guest->stay->row->guest ?: "-");
    if (count > NAMES_IN_A_LIST)
        text_append(&names, " and %zu more", count - NAMES_IN_A_LIST);
    if (count)
        paragraph_print(stdout, 4, "  %s: %s", obstacles[obstacle].text, names);
}

static void print_hosts(const struct rebalance_plan *plan)
{
    size_t judged = 0;
    size_t harmed = 0;
    array_each(host, plan->hosts) {
        enum outcome outcome = outcome_of(plan, host);
        judged += outcome != OUTCOME_UNKNOWN;
        harmed += outcome != OUTCOME_UNKNOWN && outcome;
        if (!outcome)
            continue;
        paragraph_put(stdout, 2, summary_of(plan, host));
        for (enum obstacle obstacle = 1; lists_guests(outcome) && obstacle < OBSTACLE_COUNT;
             obstacle++)
            print_obstacle(plan, host, obstacle);
    }
    if (judged && !harmed)
        paragraph_print(stdout, 2,
                        "No move is needed: on %zu host%s, steal was never over %g%% of the "
                        "demand for long.",
                        judged, PLURAL(judged), 100 * plan->rules.steal);
}

/* Untrusted names stay off the lines of commands, which get pasted into a shell. */
static void print_moves(const struct rebalance_plan *plan, struct sheet *sheet)
{
    putchar('\n');
    sheet_print_text(stdout, sheet);
    if (sheet->left_out)
        printf("(%zu more; see --limit)\n", sheet->left_out);
    paragraph_print(stdout, 2,
                    "Before > after, replayed over the window. PEAK is the highest demand for the "
                    "host's CPUs, and STEAL the mean number of vCPUs that wait.");
    for (size_t index = 0; index < sheet->row_count; index++) {
        const struct plan_move *move = &plan->moves[index];
        const Wire__Row *row = move->guest->stay->row;
        SCOPED(scoped_free) char *why = why_of(move);
        SCOPED(scoped_free) char *command = command_of(move);
        putchar('\n');
        paragraph_print(stdout, 3, "%zu. Move %s from %s to %s.%s%s", index + 1, row->guest ?: "-",
                        row->host, move->target->row->host, plan->drain ? "" : " ",
                        plan->drain ? "" : why);
        printf("   %s\n", command ?: "No command is known that would name it safely.");
    }
}

static void print_text(const struct rebalance_plan *plan, struct sheet *sheet)
{
    output_window(stdout, plan->window);
    if (plan->origin)
        printf("This includes %s data.\n\n", plan->origin);
    print_hosts(plan);
    if (plan->moves)
        print_moves(plan, sheet);
    output_gaps(stdout, &plan->gaps);
}

static json_t *staying_json(const struct rebalance_plan *plan, const struct plan_host *host)
{
    json_t *staying = json_array();
    bool is_listed = lists_guests(outcome_of(plan, host));
    array_each(guest, plan->guests)
        if (is_listed && guest->host == host && guest->obstacle)
            json_array_append_new(staying, json_pack("{so so ss}", "guest",
                                                     text_json(guest->stay->row->guest), "uuid",
                                                     text_json(guest->stay->row->uuid), "reason",
                                                     obstacles[guest->obstacle].name));
    return staying;
}

static json_t *host_json(const struct rebalance_plan *plan, const struct plan_host *host)
{
    const struct placement_host *planned = &host->planned;
    SCOPED(line_clear) struct line line = {0};
    line_add_text(&line, "host", host->row->host);
    line_add_text(&line, "domain", intern_table_key(&plan->domains, host->domain));
    line_add_text(&line, "outcome", outcome_names[outcome_of(plan, host)]);
    line_add_text(&line, "summary", line_keep(&line, summary_of(plan, host)));
    line_add_integer(&line, "overloaded_ns", UNIT_SPAN, planned->measured.known_steps,
                     overloaded_ns(plan, &planned->measured));
    add_change(&line, "peak", UNIT_SHARE, planned->before.peak, planned->after.peak, FORMAT_JSON);
    add_change(&line, "steal", UNIT_CORES, planned->before.steal, planned->after.steal,
               FORMAT_JSON);
    json_t *object = fields_json(line.fields);
    json_object_set_new(object, "staying", staying_json(plan, host));
    return object;
}

static void print_json(const struct rebalance_plan *plan, struct sheet *sheet)
{
    json_t *hosts = json_array();
    array_each(host, plan->hosts)
        if (outcome_of(plan, host))
            json_array_append_new(hosts, host_json(plan, host));
    output_json(plan->window, &plan->gaps,
                json_pack("{so so so}", "origin", text_json(plan->origin), "hosts", hosts, "rows",
                          sheet_json(sheet)));
}

/* CSV has only the moves, and must not pass for a whole drain. */
static void print_csv(const struct rebalance_plan *plan, struct sheet *sheet)
{
    array_each(host, plan->hosts) {
        enum outcome outcome = outcome_of(plan, host);
        SCOPED(scoped_free) char *summary = summary_of(plan, host);
        if (lists_guests(outcome) || outcome == OUTCOME_BURDENED)
            log_warning("%s", summary);
    }
    output_sheet_csv(plan->window, &plan->gaps, sheet);
}

void rebalance_print(const struct rebalance_plan *plan)
{
    SCOPED(sheet_clear) struct sheet sheet = sheet_of_moves(plan);
    if (plan->window->end_ns - plan->window->start_ns < NS_PER_DAY)
        log_warning("the window is shorter than a day, so it lacks the daily peaks");
    if (plan->options.format == FORMAT_JSON)
        print_json(plan, &sheet);
    else if (plan->options.format == FORMAT_CSV)
        print_csv(plan, &sheet);
    else
        print_text(plan, &sheet);
}
