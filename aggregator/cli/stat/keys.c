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

static void clear_filters(void *context)
{
    struct monitor *monitor = context;
    set_filter(monitor, "", &(struct error){0});
    monitor->options->choice = (struct guest_choice){0};
}

#define SWITCH(field) .switch_offset = offsetof(struct monitor, field)
const struct stat_key stat_keys[] = {
    {'b', "list guests in place of events, or events again", SWITCH(by_guest)},
    {'c', "drop both filters", .act = clear_filters},
    {'f', "choose events by a regular expression", .question = &filter_question},
    {'g', "choose a guest by name or pid", .question = &guest_question},
    {'h', "show this page", SWITCH(shows_help)},
    {'o', "sort by Total, or by CurAvg/s again", SWITCH(by_total)},
    {'p', "the same as g", .question = &guest_question},
    {'q', "quit", .act = monitor_quit},
    {'r', "start the totals from zero", .act = monitor_reset},
    {'s', "set the time between refreshes", .question = &delay_question},
    {'x', "show or hide the reasons under kvm_exit and kvm_userspace_exit", SWITCH(shows_children)},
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
        if (binding->switch_offset)
            *(bool *)((char *)monitor + binding->switch_offset) ^= true;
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
