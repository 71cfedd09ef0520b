/* `kvmfleet generate` writes a made-up fleet's history to standard output, as a recording. It
 * refuses a terminal and a time outside 1970 to now, and stops at the first write that fails. */
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/generated/story.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/stream/writer.h"

struct settings {
    uint32_t days;
    uint32_t seed;
    struct typed_moment until;
};

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"days", "N", "the history's length (42)", option_number, AT(days)},
    {"until", "TIME", "it ends on the last full hour before this (now)", option_moment, AT(until)},
    {"seed", "N", "decides the noise in its figures (1)", option_number, AT(seed)},
    {0},
};

static bool flush(struct stream_writer *writer, struct error *error)
{
    bool written = file_write_all(STDOUT_FILENO, buffer_bytes(writer->output));
    array_reset(writer->output);
    return written || FAIL_ERRNO(error, "cannot write the recording");
}

static bool write_story(struct story *story, struct error *error)
{
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    stream_write_record(&writer, WIRE_RECORD(BEGIN, begin, &(Wire__Begin)WIRE__BEGIN__INIT));
    for (const struct interval *interval; (interval = story_next(story));) {
        stream_write_interval(&writer, interval);
        if (!flush(&writer, error))
            return false;
    }
    stream_write_record(&writer, WIRE_RECORD(END, end, &(Wire__End)WIRE__END__INIT));
    return flush(&writer, error);
}

bool generate_command(int argc, char **argv, struct error *error)
{
    struct settings settings = {.days = 42, .seed = 1};
    const struct option_group groups[] = {{"Options", rows, &settings, IN_FLAGS}, {0}};
    static const char usage[] =
        "usage: kvmfleet generate [OPTION...] >FILE\n\n"
        "Writes a recording of a made-up fleet's history, to try the other commands on.\n"
        "Every view of it is marked as generated.";
    SCOPED(options_clear) struct options options = {0};
    if (!command_start(&options, usage, groups, argc, argv, error))
        return options.answered;
    if (options.operand_count || isatty(STDOUT_FILENO))
        return FAIL_WRONG_CALL(error, "the recording goes to standard output; redirect it to a "
                                      "file, or pipe it into `kvmfleet import -`");
    if (settings.days < STORY_FEWEST_DAYS || settings.days > STORY_MOST_DAYS)
        return FAIL_WRONG_CALL(error, "--days must be from %d to %d", STORY_FEWEST_DAYS,
                               STORY_MOST_DAYS);
    const Wire__Moment *until = &settings.until.moment;
    int64_t now_ns = clock_wall_ns();
    int64_t until_ns = !settings.until.given || until->relative ? now_ns - until->ns : until->ns;
    if (until_ns > now_ns || until_ns < (settings.days + 1) * tier_kinds[TIER_DAY].length_ns)
        return FAIL_WRONG_CALL(error, "the history must lie between 1970 and now; change --until");

    struct story *story = story_new(settings.seed, settings.days, until_ns);
    bool written = write_story(story, error);
    story_free(story);
    return written;
}
