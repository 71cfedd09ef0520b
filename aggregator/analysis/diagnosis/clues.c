#include "aggregator/analysis/diagnosis/clues.h"

#include "aggregator/analysis/diagnosis/services.h"
#include "common/base/memory.h"
#include "common/base/message_literal.h"
#include "common/base/order.h"
#include "common/base/text.h"

enum { MOST_CLUES = 3 }; /* of exits, and of all else */
/* Where any key may be the cause, one that is this far below the largest is none. */
#define LEAST_PART 0.05

struct candidate {
    const struct taken_key *taken;
    double figure;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *one = left;
    const struct candidate *other = right;
    return COMPARE(other->figure, one->figure) ?: COMPARE(one->taken, other->taken);
}

static char *describe_device(const struct key *device)
{
    if (device->culprit == CULPRIT_NEIGHBOUR)
        return text_format("the host's device, which %s keeps busy",
                           device->owner ?: "another guest");
    if (!device->sharers)
        return text_copy("the host's device");
    return text_format("the host's device, shared with %u other guest%s", device->sharers,
                       device->sharers == 1 ? "" : "s");
}

static Wire__Clue describe(const struct candidate *candidate)
{
    const struct key *key = candidate->taken->key;
    Wire__Clue clue =
        *MESSAGE(Clue, clue, .event = key->event, .figure = candidate->figure,
                 .is_doubtful = key->is_guessed || candidate->taken->signal->is_doubtful);
    clue.key = text_copy(key->owner && key->event != EVENT_BLOCK ? key->owner : key->text);
    if (key->event == EVENT_BLOCK)
        clue.meaning = describe_device(key);
    else if (key->owner)
        clue.meaning = text_format("its thread %s", key->text);
    else if (key->event == EVENT_WAIT && key->is_guessed)
        clue.meaning = text_copy("not identified");
    else if (key->row->meaning)
        clue.meaning = text_copy(key->row->meaning);
    else if (key->device == DEVICE_VIRTIO)
        clue.meaning = text_copy("where virtio has a register");
    return clue;
}

static void add_largest(const struct meter *meter, const struct candidate *sorted, bool of_exits,
                        Wire__Clue **clues)
{
    size_t count = 0;
    double least = meter->rule->turn == TURN_SPECIFIC ? 0 : LEAST_PART * sorted[0].figure;
    array_each(candidate, sorted)
        if ((candidate->taken->key->event == EVENT_VMEXIT) == of_exits &&
            candidate->figure >= least && count++ < MOST_CLUES)
            arrput(*clues, describe(candidate));
}

Wire__Clue *clues_gather(const struct meter *meter, const int *steps, double extent)
{
    SCOPED(scoped_array) struct candidate *candidates = NULL;
    array_each(taken, meter->keys) {
        struct candidate candidate = {taken, 0};
        if (rule_is_of_services(meter->rule))
            candidate.figure = services_figure_of(meter, taken->key, steps);
        else
            array_each(step, steps)
                candidate.figure += meter_amount_of(meter, taken->key, *step) / extent;
        if (candidate.figure > 0 && !taken->signal->is_side_cost)
            arrput(candidates, candidate);
    }
    if (!candidates || meter->rule->level == LEVEL_STOPPED)
        return NULL;
    array_sort(candidates, compare_candidates);
    const struct key *first = candidates[0].taken->key;
    bool exits_lead =
        first->event == EVENT_VMEXIT &&
        !account_at(meter->accounts, WHOLE_WINDOW)->classes[first->row_class].accesses;
    Wire__Clue *clues = NULL;
    add_largest(meter, candidates, exits_lead, &clues);
    add_largest(meter, candidates, !exits_lead, &clues);
    return clues;
}

void clues_free(Wire__Clue *clues)
{
    array_each(clue, clues) {
        free(clue->key);
        free(clue->meaning);
    }
    arrfree(clues);
}
