/* Who keeps each of the host's devices busy while it is slow. */
#include <math.h>
#include <string.h>

#include "aggregator/analysis/diagnosis/culprits.h"
#include "aggregator/analysis/diagnosis/services.h"
#include "common/base/memory.h"

/* A spinning disk does about this much a second, so a guest that does less overloads nothing. */
#define HEAVY_REQUESTS 100
#define HEAVY_BYTES 20e6
#define HEAVY_IN_FLIGHT 4

/* Both are in seconds. Work is the time that such a disk would take. */
struct burden {
    double work;
    double under_way;
};

static struct burden burden_of(const struct key *device, const int *steps)
{
    struct burden burden = {0};
    array_each(step, steps) {
        burden.work += key_count(device, *step) / HEAVY_REQUESTS;
        burden.work += key_bytes(device, *step) / HEAVY_BYTES;
        burden.under_way += key_seconds(device, *step);
    }
    return burden;
}

/* Those with at least half of the steps' mean latency. Returns a growable array. */
static int *slowest_steps(const struct survey *survey, const struct key *device)
{
    double sum_ns = 0;
    for (int step = 0; step < survey_steps(survey); step++)
        sum_ns += fmax(row_figure(device->row, FIGURE_MEAN_NS, step), 0);
    int *steps = NULL;
    for (int step = 0; step < survey_steps(survey); step++)
        if (row_figure(device->row, FIGURE_MEAN_NS, step) >= sum_ns / survey_steps(survey) / 2)
            arrput(steps, step);
    return steps;
}

static void identify(const struct survey *survey, const Wire__Row *guest, struct key *device,
                     const struct survey *sharers)
{
    SCOPED(scoped_array) int *steps = slowest_steps(survey, device);
    struct burden heaviest = {0};
    const Wire__Row *owner = NULL;
    double work = 0;
    array_each(other, sharers->subjects) {
        bool is_beside = strcmp(other->row->host, guest->host) == 0;
        const struct key *key = is_beside ? subject_key(other, EVENT_BLOCK, device->text) : NULL;
        if (!key)
            continue;
        struct burden burden = burden_of(key, steps);
        work += burden.work;
        device->sharers += other->row->incarnation != guest->incarnation;
        if (burden.work > heaviest.work) {
            heaviest = burden;
            owner = other->row;
        }
    }
    double seconds = 0;
    array_each(step, steps)
        seconds += survey_seconds(survey, *step);
    if (!owner || heaviest.work < fmax(seconds, work * 2 / 3) ||
        heaviest.under_way < HEAVY_IN_FLIGHT * seconds) {
        device->culprit = CULPRIT_STORE;
    } else if (owner->incarnation == guest->incarnation) {
        device->culprit = CULPRIT_ITSELF;
    } else {
        device->culprit = CULPRIT_NEIGHBOUR;
        device->owner = owner->guest;
    }
}

void culprits_identify_sharers(struct survey *survey, const struct survey *sharers)
{
    array_each(guest, survey->subjects)
        array_each(key, guest->keys)
            if (key->event == EVENT_BLOCK)
                identify(survey, guest->row, key, sharers);
}

void culprits_copy_sharers(struct survey *earlier, const struct survey *identified)
{
    array_each(guest, earlier->subjects) {
        const struct subject_guest *now = survey_find(identified, guest->row);
        array_each(key, guest->keys) {
            const struct key *same =
                now && key->event == EVENT_BLOCK ? subject_key(now, EVENT_BLOCK, key->text) : NULL;
            key->culprit = same ? same->culprit : key->culprit;
        }
    }
}
