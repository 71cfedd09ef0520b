#include "aggregator/generated/story.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "aggregator/generated/activity.h"
#include "common/base/clock.h"

/* Times are in hours, and those of the story's events count back from its end. */
enum {
    DAY = 24,
    WEEK = 7 * DAY,
    OUTAGE_BEGAN = 12 * DAY + 9,
    OUTAGE_ENDED = 12 * DAY,
    UPGRADED = 7 * DAY,
    MIGRATED = 3 * DAY,
    DELETED = 5 * DAY,
    THROTTLED = 2,
    FINE_HOURS = 6, /* the last ones, whose intervals are short */
};

#define FINE_INTERVAL_NS (300 * NS_PER_SECOND)
#define REBOOT_NS (240 * NS_PER_SECOND)
#define GIB (1024.0 * 1024 * 1024)

enum {
    HOSTS = 8,
    SILENT_HOST = 6,
    THROTTLED_HOST = 5,
    SOURCE_HOST = 2,
    TARGET_HOST = 3,
    CPUS = 24,
    MEMORY_GIB = 128
};

static const struct place {
    char *name;
    char *cluster;
    char *ring;
    double load;          /* a factor on its guests', at the end */
    double load_growth;   /* a day */
    double memory_growth; /* likewise */
} places[HOSTS] = {
    {"east-1", "east", "canary", 1.05, 0.005, 0},
    {"east-2", "east", "canary", 1.00, 0.005, 0},
    {"east-3", "east", "stable", 1.45, 0.005, 0},
    {"east-4", "east", "stable", 0.90, 0.005, 0},
    {"west-1", "west", "canary", 0.70, 0.001, 0.004},
    {"west-2", "west", "canary", 0.65, 0.001, 0.004},
    {"west-3", "west", "stable", 0.75, 0.001, 0.004},
    {"west-4", "west", "stable", 0.08, 0.001, 0.004},
};

enum { THROTTLE_IOPS = 200, THROTTLE_DELAY_NS = 40000000 };
enum { EVERY_HOST = HOSTS, ALWAYS = INT32_MAX };

static const struct role {
    const char *name;
    char *project;
    unsigned host;
    unsigned vcpus;
    double memory_gib;
    double load;
    double swing; /* of the daily cycle; below zero, it works at night */
    double timer_rate;
    double iops;
    int came;
    int left;
} roles[] = {
    {"web", "shop", EVERY_HOST, 8, 16, 0.36, 0.55, 0, 150, ALWAYS, 0},
    {"api", "shop", EVERY_HOST, 6, 16, 0.33, 0.45, 0, 300, ALWAYS, 0},
    {"db", "shop", EVERY_HOST, 4, 40, 0.40, 0.25, 0, 2500, ALWAYS, 0},
    {"cache", "shop", EVERY_HOST, 2, 32, 0.20, 0.30, 0, 20, ALWAYS, 0},
    {"batch", "data", EVERY_HOST, 4, 8, 0.30, -0.60, 0, 1200, ALWAYS, 0},
    {"search", "data", SOURCE_HOST, 4, 8, 0.40, 0.40, 0, 800, ALWAYS, MIGRATED},
    {"search", "data", TARGET_HOST, 4, 8, 0.60, 0.40, 0, 800, MIGRATED, 0},
    {"oversized", "lab", 1, 16, 8, 0.02, 0.20, 0, 20, ALWAYS, 0},
    {"legacy", "lab", 4, 2, 4, 0.15, 0.20, 4000, 50, ALWAYS, 0},
    {"trial", "lab", 5, 2, 4, 0.20, 0.30, 0, 50, 20 * DAY, DELETED},
};

struct story {
    unsigned short random[3];
    unsigned short device_random[3];
    int64_t end_ns;
    int64_t at_ns;
    unsigned next_host;
    uint64_t sequences[HOSTS];
    struct builder *builder;

    /* Of the latest interval. */
    struct interval interval;
    Wire__Host host;
    Wire__Label labels[2];
    Wire__Label *label_list[2];
    char boot_id[32];
    Wire__Setup setup;
    struct actor *actors;
    char names[LENGTH(roles)][32];
    char uuids[LENGTH(roles)][40];
    Wire__Label projects[LENGTH(roles)];
    Wire__Label *project_lists[LENGTH(roles)];
};

struct story *story_new(uint32_t seed, uint32_t days, int64_t until_ns)
{
    struct story *story = NEW(struct story);
    *story = (struct story){.random = {0x330e, seed, seed >> 16},
                            .device_random = {0x330f, seed, seed >> 16},
                            .end_ns = tier_floor(TIER_HOUR, until_ns),
                            .builder = builder_new()};
    wire__setup__init(&story->setup);
    story->setup.platform = "libvirt";
    story->setup.vmm = "qemu";
    story->at_ns = story->end_ns - (int64_t)days * DAY * NS_PER_HOUR;
    return story;
}

void story_free(struct story *story)
{
    if (!story)
        return;
    builder_free(story->builder);
    arrfree(story->actors);
    free(story);
}

static double hours_ago(const struct story *story)
{
    return (double)(story->end_ns - story->at_ns) / NS_PER_HOUR;
}

static int64_t step_ns(const struct story *story)
{
    return hours_ago(story) > FINE_HOURS ? NS_PER_HOUR : FINE_INTERVAL_NS;
}

static bool is_upgraded(const struct story *story, unsigned host)
{
    return *places[host].ring == 'c' && hours_ago(story) <= UPGRADED;
}

static void describe_host(struct story *story, unsigned number)
{
    const struct place *place = &places[number];
    char *texts[][2] = {{"cluster", place->cluster}, {"ring", place->ring}};
    for (size_t index = 0; index < LENGTH(texts); index++) {
        Wire__Label *label = story->label_list[index] = &story->labels[index];
        wire__label__init(label);
        label->name = texts[index][0];
        label->value = texts[index][1];
    }
    Wire__Host *host = &story->host;
    wire__host__init(host);
    host->name = host->hostname = place->name;
    snprintf(story->boot_id, sizeof story->boot_id, "%s-boot-%d", place->name,
             1 + is_upgraded(story, number));
    host->boot_id = story->boot_id;
    host->kernel = is_upgraded(story, number) ? "6.12.0-generated" : "6.1.0-generated";
    host->architecture = "x86_64";
    host->vendor = "intel";
    host->cpu_model = "Generated processor";
    host->cpus_online = host->cpus_available = CPUS;
    host->cpu_cores = CPUS / 2;
    host->memory_bytes = (uint64_t)MEMORY_GIB << 30;
    host->agent_version = KVMFLEET_VERSION;
    host->capture = "generated";
    host->labels = story->label_list;
    host->n_labels = LENGTH(texts);
    host->origin = WIRE__ORIGIN__GENERATED;
}

/* It is highest at 14:00 UTC, and lower at the weekend. The Unix epoch fell on a Thursday. */
static double cycle(const struct story *story, double swing)
{
    double hours = ((double)story->at_ns + (double)step_ns(story) / 2) / NS_PER_HOUR;
    bool is_weekend = fmod(hours + 3 * DAY, WEEK) >= 5 * DAY;
    return (1 + swing * cos(2 * M_PI * (hours - 14) / DAY)) * (is_weekend && swing > 0 ? 0.7 : 1);
}

static void name_actor(struct story *story, unsigned host, size_t number, Wire__Guest *guest)
{
    const struct role *role = &roles[number];
    bool is_common = role->host == EVERY_HOST;
    wire__guest__init(guest);
    guest->pid = 2000 + 100 * host + number + 5000 * is_upgraded(story, host);
    guest->start_ns = (30 + number) * NS_PER_SECOND;
    guest->setup = &story->setup;
    guest->name = story->names[number];
    snprintf(guest->name, sizeof story->names[number], "%s-%u", role->name,
             is_common ? host + 1 : 1);
    /* It follows from the name, so a guest that moves keeps it. */
    uint32_t hash = XXH32(guest->name, strlen(guest->name), 0);
    guest->uuid = story->uuids[number];
    snprintf(guest->uuid, sizeof story->uuids[number], "%08x-0000-4000-8000-000000000000", hash);
    Wire__Label *label = story->project_lists[number] = &story->projects[number];
    wire__label__init(label);
    label->name = "project";
    label->value = role->project;
    guest->labels = &story->project_lists[number];
    guest->n_labels = 1;
}

static void cast_actors(struct story *story, unsigned host)
{
    const struct place *place = &places[host];
    double days_ago = hours_ago(story) / DAY;
    double load =
        place->load * exp(-place->load_growth * days_ago) * activity_noise(story->random, 0.03);
    double resident = place->memory_growth ? 0.88 * exp(-place->memory_growth * days_ago) : 0.6;
    array_reset(story->actors);
    for (size_t number = 0; number < LENGTH(roles); number++) {
        const struct role *role = &roles[number];
        if ((role->host != EVERY_HOST && role->host != host) || hours_ago(story) > role->came ||
            hours_ago(story) <= role->left)
            continue;
        struct actor actor = {.vcpus = role->vcpus,
                              .load = role->load * load * cycle(story, role->swing) *
                                      activity_noise(story->random, 0.06),
                              .timer_rate = role->timer_rate,
                              .memory_bytes = role->memory_gib * GIB,
                              .resident_bytes = role->memory_gib * GIB * resident *
                                                activity_noise(story->random, 0.01)};
        actor.iops = role->iops;
        if (host == THROTTLED_HOST && strcmp(role->name, "db") == 0 &&
            hours_ago(story) <= THROTTLED) {
            actor.iops = THROTTLE_IOPS / actor.load;
            actor.disk_delay_ns = THROTTLE_DELAY_NS;
        }
        name_actor(story, host, number, &actor.facts);
        arrput(story->actors, actor);
    }
}

static const struct interval *draw(struct story *story, unsigned host)
{
    bool is_booting =
        is_upgraded(story, host) && story->at_ns == story->end_ns - UPGRADED * NS_PER_HOUR;
    bool is_back = host == SILENT_HOST && hours_ago(story) <= OUTAGE_ENDED;
    int64_t down_ns = is_booting ? REBOOT_NS : 0;
    describe_host(story, host);
    cast_actors(story, host);
    story->interval =
        (struct interval){.host = &story->host,
                          .run = story->end_ns + (is_upgraded(story, host) || is_back),
                          .sequence = story->sequences[host]++,
                          .start_ns = story->at_ns + down_ns,
                          .duration_ns = step_ns(story) - down_ns,
                          .probes = ACTIVITY_PROBES};
    struct scene scene = {&story->host,
                          story->actors,
                          (double)story->interval.duration_ns / NS_PER_SECOND,
                          is_upgraded(story, host) ? 1.6 : 1,
                          story->random,
                          story->device_random};
    activity_draw(&scene, story->builder);
    builder_finish(story->builder, &story->interval);
    return &story->interval;
}

const struct interval *story_next(struct story *story)
{
    for (;;) {
        if (story->next_host == HOSTS) {
            story->next_host = 0;
            story->at_ns += step_ns(story);
        }
        if (story->at_ns >= story->end_ns)
            return NULL;
        unsigned host = story->next_host++;
        if (host != SILENT_HOST || hours_ago(story) > OUTAGE_BEGAN ||
            hours_ago(story) <= OUTAGE_ENDED)
            return draw(story, host);
    }
}
