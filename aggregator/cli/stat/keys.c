/* What each key does, and the editing of an answer. */
#include <curses.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/cli/screen/menu.h"
#include "aggregator/cli/screen/terminal.h"
#include "aggregator/cli/stat/monitor.h"
#include "common/base/text.h"

static bool set_filter(struct monitor *monitor, const char *text, struct error *error)
{
    struct field_filter *filter = field_filter_new(text, error);
    if (!filter)
        return false;
    field_filter_free(monitor->options->filter);
    monitor->options->filter = filter;
    return true;
}

/* Digits are a pid, and nothing at all is the whole host. */
static bool set_guest(struct monitor *monitor, const char *text, struct error *error)
{
    struct guest_choice choice = {0};
    if (text[strspn(text, "0123456789")])
        choice.name = text;
    else if (*text && !option_number(text, &choice.pid, error))
        return false;
    if (!counts_check_choice(&monitor->latest, choice, error))
        return false;
    text_replace(&monitor->chosen_name, choice.name);
    choice.name = monitor->chosen_name;
    monitor->options->choice = choice;
    return true;
}

static bool set_delay(struct monitor *monitor, const char *text, struct error *error)
{
    uint64_t delay_ns = DEFAULT_DELAY_NS;
    return (!*text || stat_parse_delay(text, &delay_ns, error)) &&
           monitor_set_delay(monitor, delay_ns, error);
}

static const struct question filter_question = {
    "Show the events whose names start with a match. An empty answer shows all.",
    "Regular expression", false, set_filter};
static const struct question guest_question = {"Show one guest. An empty answer shows all.",
                                               "Name or pid", true, set_guest};
static const struct question delay_question = {
    "Refresh every 0.1 to 25.5 seconds. An empty answer means 3.", "Seconds", false, set_delay};

static void clear_filters(struct monitor *monitor)
{
    struct error never;
    set_filter(monitor, "", &never);
    monitor->options->choice = (struct guest_choice){0};
}

static void toggle_guests(struct monitor *monitor)
{
    monitor->by_guest = !monitor->by_guest;
}

static void toggle_order(struct monitor *monitor)
{
    monitor->by_total = !monitor->by_total;
}

static void toggle_children(struct monitor *monitor)
{
    monitor->shows_children = !monitor->shows_children;
}

static void show_help(struct monitor *monitor)
{
    monitor->shows_help = true;
}

const struct stat_key stat_keys[] = {
    {'b', "list guests in place of events, or events again", toggle_guests, NULL},
    {'c', "drop both filters", clear_filters, NULL},
    {'f', "choose events by a regular expression", NULL, &filter_question},
    {'g', "choose a guest by name or pid", NULL, &guest_question},
    {'h', "show this page", show_help, NULL},
    {'o', "sort by Total, or by CurAvg/s again", toggle_order, NULL},
    {'p', "the same as g", NULL, &guest_question},
    {'q', "quit", monitor_quit, NULL},
    {'r', "start the totals from zero", monitor_reset, NULL},
    {'s', "set the time between refreshes", NULL, &delay_question},
    {'x', "show or hide the reasons under kvm_exit and kvm_userspace_exit", toggle_children, NULL},
    {0},
};

static void end_answer(struct monitor *monitor, int key)
{
    struct error error = {0};
    bool is_settled =
        key == ESCAPE_KEY || monitor->question->answer(monitor, monitor->typed ?: "", &error);
    text_replace(&monitor->refusal, is_settled ? NULL : error.message);
    monitor->question = is_settled ? NULL : monitor->question;
    text_replace(&monitor->typed, NULL);
}

static void act(struct monitor *monitor, int key)
{
    for (const struct stat_key *binding = stat_keys; binding->letter; binding++) {
        if (binding->letter != key)
            continue;
        monitor->question = binding->question;
        if (binding->act)
            binding->act(monitor);
    }
    if (monitor->sampler)
        sampler_hurry(monitor->sampler);
}

void monitor_press(struct monitor *monitor, int key)
{
    if (monitor->shows_help)
        monitor->shows_help = false;
    else if (!monitor->question)
        act(monitor, key);
    else if (key == '\n' || key == ESCAPE_KEY)
        end_answer(monitor, key);
    else
        menu_edit_line(&monitor->typed, key);
}
