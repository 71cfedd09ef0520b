/* The monitor on a terminal, with its columns where kvm_stat has them. It runs until the user quits
 * or its source fails. */
#include <curses.h>
#include <inttypes.h>
#include <string.h>

#include "aggregator/cli/screen/pen.h"
#include "aggregator/cli/screen/terminal.h"
#include "aggregator/cli/stat/monitor.h"
#include "common/base/memory.h"
#include "common/base/order.h"

enum { NAME_WIDTH = 40, FIRST_ROW = 3 };

struct entry {
    const char *name;
    uint64_t total;
    uint64_t latest;
    uint64_t rank; /* what the order goes by */
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *one = left;
    const struct entry *other = right;
    return COMPARE(other->rank, one->rank) ?: COMPARE(other->total, one->total) ?: strcmp(one->name, other->name);
}

static void add_entry(const struct monitor *monitor, struct entry **entries, struct entry entry)
{
    entry.rank = monitor->by_total ? entry.total : entry.latest;
    if (entry.total)
        arrput(*entries, entry);
}

/* Children repeat their parents, so they are left out. */
static uint64_t sum_of_guest(const struct counts *counts, uint64_t incarnation, const char **fields)
{
    uint64_t sum = 0;
    array_each(guest, counts->guests) {
        if (guest->incarnation != incarnation)
            continue;
        array_each(field, fields)
            if (!field_is_child(*field))
                sum += counts_of_guest(counts, guest, *field);
    }
    return sum;
}

static struct entry *list_entries(const struct monitor *monitor)
{
    const struct counts *totals = &monitor->totals;
    const struct counts *latest = &monitor->latest;
    struct guest_choice choice = monitor->options->choice;
    SCOPED(scoped_array)
    const char **fields =
        fields_choose(totals, intern_table_size(&totals->fields), monitor->options->filter);
    struct entry *entries = NULL;
    if (monitor->by_guest) {
        array_each(guest, totals->guests)
            if (guest_is_chosen(guest, choice))
                add_entry(monitor, &entries,
                          (struct entry){guest->name ? guest->name : "(host and ended guests)",
                                         sum_of_guest(totals, guest->incarnation, fields),
                                         sum_of_guest(latest, guest->incarnation, fields), 0});
    } else {
        array_each(field, fields)
            add_entry(monitor, &entries,
                      (struct entry){*field, counts_sum(totals, choice, *field),
                                     counts_sum(latest, choice, *field), 0});
    }
    array_sort(entries, compare_entries);
    return entries;
}

/* A row with no `whole` is the one of totals. */
static void draw_row(const struct monitor *monitor, int line, int indent, const struct entry *entry,
                     uint64_t whole)
{
    enum style style = whole ? STYLE_PLAIN : STYLE_STRONG;
    struct pen pen = pen_on_line(line);
    pen.column = 1 + indent;
    pen_write_cell(&pen, style, entry->name, NAME_WIDTH - indent, false);
    pen_write(&pen, style, " %10" PRIu64, entry->total);
    if (whole)
        pen_write(&pen, style, "%7.1f", 100.0 * (double)entry->total / (double)whole);
    else
        pen_write(&pen, style, "%7s", "");
    if (monitor->latest_has_gaps)
        pen_write(&pen, style, " %8s", "-");
    else
        pen_write(&pen, style, " %8" PRIu64, rate_of(entry->latest, monitor->latest_ns));
}

static bool is_child_of(const char *field, const char *parent)
{
    return strncmp(field, parent, strlen(parent)) == 0 && field[strlen(parent)] == '(';
}

static void draw_rows(const struct monitor *monitor, int last_line)
{
    SCOPED(scoped_array) struct entry *entries = list_entries(monitor);
    struct entry sum = {.name = "Total"};
    array_each(entry, entries)
        if (monitor->by_guest || !field_is_child(entry->name)) {
            sum.total += entry->total;
            sum.latest += entry->latest;
        }
    int line = FIRST_ROW;
    array_each(entry, entries) {
        if (line >= last_line || (!monitor->by_guest && field_is_child(entry->name)))
            continue;
        draw_row(monitor, line++, 0, entry, sum.total);
        if (monitor->by_guest || !monitor->shows_children)
            continue;
        array_each(child, entries)
            if (line < last_line && is_child_of(child->name, entry->name))
                draw_row(monitor, line++, 2, child, entry->total);
    }
    if (sum.total)
        draw_row(monitor, line, 0, &sum, 0);
    else if (monitor->totals.guests && !monitor->gaps)
        pen_write_line(FIRST_ROW + 1, STYLE_PLAIN, " No matching event has happened so far.");
    else if (monitor->sampler)
        pen_write_line(FIRST_ROW + 1, STYLE_PLAIN, " Waiting for counts.");
}

static void draw_choice(const struct monitor *monitor, struct pen *pen)
{
    struct guest_choice choice = monitor->options->choice;
    if (!choice.pid && !choice.name) {
        pen_write(pen, STYLE_STRONG, "summary");
        return;
    }
    array_each(guest, monitor->latest.guests)
        if (guest_is_chosen(guest, choice)) {
            pen_write(pen, STYLE_STRONG, "pid %u ", guest->pid);
            pen_write(pen, STYLE_STRONG, "(%.48s)", guest->name);
            return;
        }
    if (choice.name)
        pen_write(pen, STYLE_STRONG, "%.48s ", choice.name);
    else
        pen_write(pen, STYLE_STRONG, "pid %u ", choice.pid);
    if (monitor->has_data && !monitor->latest_has_gaps)
        pen_write(pen, STYLE_ALARM, " not running ");
}

static void draw_header(const struct monitor *monitor)
{
    struct pen pen = pen_on_line(0);
    if (monitor->origin) {
        pen_write(&pen, STYLE_BADGE, " %s ", monitor->origin);
        pen.column++;
    }
    pen_write(&pen, STYLE_STRONG, "kvm statistics - ");
    if (monitor->host)
        pen_write(&pen, STYLE_STRONG, "%s - ", monitor->host);
    draw_choice(monitor, &pen);

    const char *pattern = field_filter_pattern(monitor->options->filter);
    if (*pattern)
        pen_write_line(1, STYLE_PLAIN, " Filter: %s", pattern);
    pen = pen_on_line(2);
    pen.column = 1;
    pen_write(&pen, STYLE_TITLE, "%-*s %10s%7s %8s", NAME_WIDTH,
              monitor->by_guest ? "Guest Name" : "Event", "Total", "%Total", "CurAvg/s");
}

static void draw_table(const struct monitor *monitor)
{
    int last_line = LINES - 1;
    draw_header(monitor);
    if (monitor->notice)
        pen_write_line(last_line--, STYLE_WARNING, "%s", monitor->notice);
    if (monitor->gaps)
        pen_write_line(last_line--, STYLE_WARNING, "Totals are incomplete: %s", monitor->gaps);
    draw_rows(monitor, last_line);
}

static void draw_question(const struct monitor *monitor)
{
    const struct question *question = monitor->question;
    pen_write_line(0, STYLE_STRONG, "%s", question->title);
    pen_write_line(2, STYLE_PLAIN, "%s: %s_", question->prompt, monitor->typed ?: "");
    pen_write_line(4, monitor->refusal ? STYLE_WARNING : STYLE_FAINT, "%s",
                   monitor->refusal ?: "Enter accepts, and Esc changes nothing.");
    if (!question->lists_guests)
        return;
    int line = 6;
    pen_write_line(line++, STYLE_TITLE, "%10s  %-*s", "Pid", NAME_WIDTH, "Guest Name");
    array_each(guest, monitor->latest.guests)
        if (guest->name)
            pen_write_line(line++, STYLE_PLAIN, "%10u  %s", guest->pid, guest->name);
}

static void draw_help(void)
{
    int line = 2;
    pen_write_line(0, STYLE_STRONG, "Keys of kvmfleet stat. Any key closes this.");
    for (const struct stat_key *key = stat_keys; key->letter; key++)
        pen_write_line(line++, STYLE_PLAIN, "   %c   %s", key->letter, key->help);
    pen_write_line(line + 1, STYLE_PLAIN, "Any other key brings the newest counts.");
}

static void repaint(void *context)
{
    const struct monitor *monitor = context;
    if (!monitor->terminal)
        return;
    erase();
    if (monitor->shows_help)
        draw_help();
    else if (monitor->question)
        draw_question(monitor);
    else
        draw_table(monitor);
    refresh();
}

static void on_key(void *context, int key)
{
    monitor_press(context, key);
    repaint(context);
}

bool monitor_run(uv_loop_t *loop, struct stat_options *options, struct error *error)
{
    static const struct terminal_events events = {on_key, repaint, monitor_quit};
    if (!terminal_is_present())
        return FAIL_WRONG_CALL(error, "standard output is not a terminal; add -1 or -l");
    struct monitor monitor = {.loop = loop, .options = options, .repaint = repaint, .error = error};
    monitor.terminal = terminal_open(loop, &events, &monitor, error);
    if (!monitor.terminal || !monitor_start(&monitor, error))
        monitor_fail(&monitor, error);
    repaint(&monitor);
    uv_run(loop, UV_RUN_DEFAULT);
    monitor_clear(&monitor);
    return !monitor.has_failed;
}
