#include "aggregator/cli/stat/monitor.h"

#include "aggregator/cli/screen/terminal.h"
#include "common/base/memory.h"
#include "common/base/text.h"

void monitor_quit(void *context)
{
    struct monitor *monitor = context;
    sampler_close(monitor->sampler);
    terminal_close(monitor->terminal);
    monitor->sampler = NULL;
    monitor->terminal = NULL;
}

void monitor_fail(struct monitor *monitor, const struct error *error)
{
    monitor->has_failed = true;
    *monitor->error = *error;
    monitor_quit(monitor);
}

void monitor_reset(void *context)
{
    struct monitor *monitor = context;
    counts_clear(&monitor->totals);
    text_replace(&monitor->gaps, NULL);
}

/* They are read now, so they cover another time than the answer. Returns whether they are whole. */
static bool add_statistics(struct monitor *monitor)
{
    struct statistics *statistics = monitor->options->providers.statistics;
    struct guest_choice choice = monitor->options->choice;
    statistics_read(statistics);
    counts_add_statistics(&monitor->totals, statistics, choice, FALLS_LEFT_OUT, 1);
    counts_add_statistics(&monitor->latest, statistics, choice, FALLS_LEFT_OUT,
                          (double)monitor->latest_ns / (double)statistics->duration_ns);
    return !monitor->latest.lacks_statistics;
}

static bool on_answer(void *context, const Wire__Answer *answer, struct error *error)
{
    struct monitor *monitor = context;
    const struct stat_options *options = monitor->options;
    counts_clear(&monitor->latest);
    counts_add(&monitor->latest, answer, options->providers, options->choice);
    counts_add(&monitor->totals, answer, options->providers, options->choice);
    if (!monitor->has_data && !stat_check_choice(options, &monitor->latest, error))
        return false;
    if (!monitor->has_data) {
        text_replace(&monitor->host, options->source.local ? NULL : sample_host(answer));
        text_replace(&monitor->origin, sample_origin(answer));
    }
    monitor->has_data = true;
    monitor->latest_ns = answer->end_ns - answer->start_ns;

    SCOPED(scoped_free) char *gaps = sample_gaps(answer);
    if (options->providers.statistics && !add_statistics(monitor) && !gaps)
        gaps = text_copy("a guest ended, and its last statistics went with it");
    monitor->latest_has_gaps = gaps;
    if (gaps)
        text_replace(&monitor->gaps, gaps);
    text_replace(&monitor->notice, answer->n_notices ? answer->notices[0] : NULL);
    monitor->repaint(monitor);
    return true;
}

static bool on_skip(void *context, const char *reason, struct error *error)
{
    (void)error;
    text_replace(&((struct monitor *)context)->gaps, reason);
    return true;
}

static void on_stall(void *context, const struct error *error)
{
    struct monitor *monitor = context;
    monitor->latest_has_gaps = true;
    text_replace(&monitor->notice, error->message);
    monitor->repaint(monitor);
}

/* The last counts of a recording stay on the screen. */
static void on_end(void *context, const struct error *error)
{
    struct monitor *monitor = context;
    if (error) {
        monitor_fail(monitor, error);
        return;
    }
    sampler_close(monitor->sampler);
    monitor->sampler = NULL;
    if (!monitor->notice)
        text_replace(&monitor->notice, "The recording has ended.");
    monitor->repaint(monitor);
}

bool monitor_start(struct monitor *monitor, struct error *error)
{
    static const struct sampler_events events = {on_answer, on_end, on_stall, on_skip};
    monitor->sampler =
        sampler_open(monitor->loop, monitor->options, PACE_CATCH_UP, &events, monitor, error);
    return monitor->sampler;
}

/* For shorter intervals the agent must start afresh. Totals do too, or they would have a hole. */
bool monitor_set_delay(struct monitor *monitor, uint64_t delay_ns, struct error *error)
{
    monitor->options->delay_ns = delay_ns;
    if (!monitor->sampler)
        return true;
    sampler_set_period(monitor->sampler, delay_ns);
    if (!monitor->options->source.local || delay_ns >= sampler_step_ns(monitor->sampler))
        return true;
    sampler_close(monitor->sampler);
    monitor_reset(monitor);
    return monitor_start(monitor, error);
}

void monitor_clear(struct monitor *monitor)
{
    counts_clear(&monitor->totals);
    counts_clear(&monitor->latest);
    char *texts[] = {monitor->host,        monitor->origin, monitor->gaps,   monitor->notice,
                     monitor->chosen_name, monitor->typed,  monitor->refusal};
    for (size_t index = 0; index < LENGTH(texts); index++)
        free(texts[index]);
}
