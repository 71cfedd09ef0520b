#include "agent/cost.h"

#include <stdio.h>
#include <string.h>

#include "agent/capture/bpf/usage.h"
#include "agent/capture/capture.h"
#include "agent/guests/process.h"
#include "agent/tracing/settings.h"
#include "agent/uplink/settings.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/model/pulser.h"

#define MIB (1024.0 * 1024)

struct tally {
    uint64_t intervals;
    uint64_t packed_bytes;
    uint64_t exits;
    size_t guests;
    size_t vcpus;
    bool has_gaps;
};

struct trial {
    uv_loop_t loop;
    struct pulser pulser;
    struct tally tally;
};

static const struct option_row rows[] = {
    {"for", "DURATION", "measure for this long (10s)", option_duration, .offset = 0},
    {0},
};

static bool makes_pulses(void *context)
{
    (void)context;
    return true; /* as the service does */
}

static void finish_detail(struct trial *trial)
{
    if (!pulser_is_empty(&trial->pulser))
        trial->tally.packed_bytes += pulser_finish(&trial->pulser).columns.size;
    pulser_empty(&trial->pulser);
}

/* Packs it as the service would. */
static void pack(struct trial *trial, struct interval interval)
{
    if (!pulser_takes(&trial->pulser, &interval))
        finish_detail(trial);
    if (pulser_takes(&trial->pulser, &interval)) {
        pulser_add(&trial->pulser, &interval);
        interval = arrlast(trial->pulser.pulses);
    } else {
        pulser_pack_whole(&trial->pulser, &interval);
    }
    trial->tally.packed_bytes += interval.columns.size;
    if (!pulser_is_empty(&trial->pulser) && pulser_is_due(&trial->pulser))
        finish_detail(trial);
}

static void on_interval(void *context, const struct interval *interval)
{
    struct trial *trial = context;
    const struct contents *contents = interval->contents;
    uv_stop(&trial->loop);
    struct tally *tally = &trial->tally;
    tally->intervals++;
    tally->has_gaps |= interval->gap_count > 0;
    array_each(row, contents->rows)
        tally->exits += row->key.event == EVENT_VMEXIT ? row->measure.count : 0;
    pack(trial, *interval);
    tally->guests = interval->guest_count;
    tally->vcpus = arrlenu(contents->vcpus);
}

static void print_part(const char *name, uint64_t runs, uint64_t time_ns, uint64_t elapsed_ns)
{
    printf("%-16s %10.0f %10.0f %10.3f%%\n", name,
           (double)runs * NS_PER_SECOND / (double)elapsed_ns, (double)time_ns / (double)runs,
           100 * (double)time_ns / (double)elapsed_ns);
}

static void print_cost(const struct tally *tally, const struct bpf_usage *usage, uint64_t cpu_ns,
                       uint64_t elapsed_ns)
{
    printf("%-16s %10s %10s %11s\n", "PART", "RUNS/S", "NS/RUN", "OF A CORE");
    uint64_t kernel_ns = 0;
    array_each(program, usage->programs) {
        kernel_ns += program->time_ns;
        /* Without timing, a shorter program takes the place of raw_exit. */
        const char *name = strcmp(program->name, "untimed_exit") ? program->name : "raw_exit";
        if (program->runs)
            print_part(name, program->runs, program->time_ns, elapsed_ns);
    }
    print_part("user space", tally->intervals, cpu_ns, elapsed_ns);

    printf("\nCPU        %.3f%% of a core\n",
           100 * (double)(kernel_ns + cpu_ns) / (double)elapsed_ns);
    if (tally->exits && !tally->has_gaps)
        printf("An exit    %.0f ns in the kernel, with its share of the scheduler's probes\n",
               (double)kernel_ns / (double)tally->exits);
    else
        printf("An exit    not known, since %s\n",
               tally->has_gaps ? "capture had gaps" : "there was none");
    SCOPED(scoped_free) char *status = file_text("/proc/self/status");
    const char *private_kibibytes = process_file_value(status, "RssAnon");
    if (private_kibibytes)
        printf("Memory     %.1f MiB private, and %.1f MiB reserved in the kernel\n",
               strtod(private_kibibytes, NULL) / 1024, (double)usage->memory_bytes / MIB);
    printf("Interval   %.1f KiB\n", (double)tally->packed_bytes / (double)tally->intervals / 1024);
}

/* Each run of the loop lasts until a boundary. The first interval bears the cost of starting. */
static bool observe(struct trial *trial, const Wire__Host *host, uint64_t duration_ns,
                    struct error *error)
{
    if (strncmp(host->capture, "bpf", 3) != 0)
        return FAIL(error, "the kernel keeps no account of %s capture; perf-budget bounds its cost",
                    host->capture);
    uv_run(&trial->loop, UV_RUN_DEFAULT);
    SCOPED(scoped_close) int timing = -1;
    if (!bpf_usage_enable(&timing, error))
        return false;
    trial->tally = (struct tally){0};
    uint64_t start_ns = clock_monotonic_ns();
    uint64_t start_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t elapsed_ns;
    do
        uv_run(&trial->loop, UV_RUN_DEFAULT);
    while ((elapsed_ns = clock_monotonic_ns() - start_ns) < duration_ns);
    finish_detail(trial);
    uint64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_cpu_ns;

    SCOPED(bpf_usage_clear) struct bpf_usage usage = {0};
    if (!bpf_usage_read(&usage, error))
        return false;
    printf("%s for %.1f s: guests %zu, vCPUs %zu, exits/s %.0f\n\n", host->capture,
           (double)elapsed_ns / NS_PER_SECOND, trial->tally.guests, trial->tally.vcpus,
           (double)trial->tally.exits * NS_PER_SECOND / (double)elapsed_ns);
    print_cost(&trial->tally, &usage, cpu_ns, elapsed_ns);
    return true;
}

static bool measure(const struct capture_settings *settings, int64_t detail_interval_ns,
                    uint64_t duration_ns, struct error *error)
{
    struct trial trial = {.pulser.length_ns = detail_interval_ns};
    uv_loop_init(&trial.loop);
    struct feed_sink sink = {on_interval, NULL, &trial, .makes_pulses = makes_pulses};
    struct feed *feed = capture_open(&trial.loop, settings, sink, error);
    bool measured = feed && observe(&trial, capture_host(feed), duration_ns, error);
    if (feed)
        feed->close(feed);
    while (uv_loop_close(&trial.loop) == UV_EBUSY)
        uv_run(&trial.loop, UV_RUN_DEFAULT);
    pulser_clear(&trial.pulser);
    return measured;
}

int cost_command(int argc, char **argv)
{
    uint64_t duration_ns = 10 * NS_PER_SECOND;
    SCOPED(capture_settings_clear) struct capture_settings capture = capture_settings_default();
    struct uplink_settings uplink = uplink_defaults;
    struct trace_settings unused_tracing = trace_defaults;
    const struct option_group groups[] = {
        {"Options", rows, &duration_ns, IN_FLAGS},
        {"Capture", capture_options, &capture, IN_BOTH},
        {"Delivery", uplink_rows, &uplink, IN_SETTINGS},
        {"Tracing", trace_rows, &unused_tracing, IN_SETTINGS},
        {0},
    };
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-agent cost [--for DURATION] [OPTION...]\n\n"
                 "Measures what capture costs on this host, under the guests that it runs now.",
        .groups = groups,
        .settings_path = AGENT_SETTINGS_PATH,
    };
    struct error error = {0};
    bool done = options_parse(&options, argc, argv, &error);
    if (done && !options.answered)
        done = options.operand_count
                   ? FAIL_WRONG_CALL(&error, "cost takes only options; see --help")
                   : measure(&capture, (int64_t)uplink.detail_interval_ns, duration_ns, &error);
    return done ? 0 : error_report(&error);
}
