/* Runs one world for each seed, and says which broke the promise. See world.h. */
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/options.h"
#include "common/base/text.h"
#include "tests/sim/hooks.h"

enum { LIMIT_FAILURES = 10 };

struct settings {
    uint32_t first;
    uint32_t seeds;
    bool trace;
    bool break_deduplication;
};

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"first", "SEED", "the first seed (1)", option_number, AT(first)},
    {"seeds", "N", "how many to run (1)", option_number, AT(seeds)},
    {"trace", NULL, "print every step and fault", option_switch, AT(trace)},
    {"break-deduplication", NULL, "make the store forget what it received, which must fail",
     option_switch, AT(break_deduplication)},
    {0},
};

static bool run_seeds(const struct settings *settings, const char *folder, struct error *error)
{
    struct tally tally = {0};
    uint32_t failures = 0;
    uint32_t done = 0;
    for (; done < settings->seeds && failures < LIMIT_FAILURES; done++) {
        struct world world = {settings->first + done, folder, settings->trace, .tally = &tally};
        hooks_serve(&world);
        if (!world_run(&world)) {
            printf("seed %u fails: %s\n", world.seed, world.error.message);
            failures++;
        }
        hooks_serve(NULL);
    }
    if (failures)
        return FAIL(error, "%u of %u seeds failed; replay one with --first SEED --trace", failures,
                    done);
    printf("%u seeds, %" PRIu64 " faults, %" PRIu64 " intervals: %" PRIu64 " counted once, %" PRIu64
           " in declared gaps, %" PRIu64 " lost to a fault that explains it\n",
           done, tally.faults, tally.produced, tally.counted, tally.declared, tally.silent);
    return true;
}

static bool run(const struct settings *settings, struct error *error)
{
    char folder[] = "/tmp/kvmfleet-simulation-XXXXXX";
    if (!mkdtemp(folder))
        return FAIL_ERRNO(error, "cannot create %s", folder);
    SCOPED(scoped_free) char *path = text_format("%s/archive.db", folder);
    SCOPED(scoped_close) int placeholder = creat(path, 0600);
    hooks_install(!settings->break_deduplication);
    bool passed = placeholder >= 0 ? run_seeds(settings, folder, error)
                                   : FAIL_ERRNO(error, "cannot create %s", path);
    unlink(path);
    rmdir(folder);
    return passed;
}

int main(int argc, char **argv)
{
    /* Otherwise page faults take as long as the worlds. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = {.first = 1, .seeds = 1};
    const struct option_group groups[] = {{"Options", rows, &settings, IN_FLAGS}, {0}};
    SCOPED(options_clear)
    struct options options = {.usage = "usage: simulation [--first SEED] [--seeds N] [--trace]",
                              .groups = groups};
    struct error error = {0};
    bool done =
        options_parse(&options, argc, argv, &error) && (options.answered || run(&settings, &error));
    return done ? 0 : error_report(&error);
}
