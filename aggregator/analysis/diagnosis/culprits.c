#include "aggregator/analysis/diagnosis/culprits.h"

#include <string.h>

#include "common/base/memory.h"
#include "common/samples/culprit.h"

static const char *name_of_pid(const struct subject_guest *guest, const struct survey *neighbours,
                               uint64_t pid)
{
    array_each(other, neighbours->subjects)
        if (other->row->pid == pid && strcmp(other->row->host, guest->row->host) == 0)
            return other->row->guest;
    array_each(key, guest->keys)
        if (key->row->peer && key->row->peer_pid == pid)
            return key->row->peer;
    return NULL;
}

/* A guest may have any name, that of throttling too, so peers come first. */
static void identify(const struct subject_guest *guest, const struct survey *neighbours,
                     struct key *key)
{
    uint64_t pid = key->row->peer_pid;
    bool is_kernel_thread = !key->row->peer && culprit_works_for_guest(key->text, &pid);
    if (key->row->peer || is_kernel_thread)
        key->culprit = pid == guest->row->pid ? CULPRIT_ITSELF : CULPRIT_NEIGHBOUR;
    else if (strcmp(key->text, KEY_ANOTHER_GUEST) == 0)
        key->culprit = CULPRIT_NEIGHBOUR;
    else if (strcmp(key->text, KEY_THROTTLING) == 0)
        key->culprit = CULPRIT_QUOTA;
    else if (strcmp(key->text, KEY_IDLE_CPU) == 0)
        key->culprit = CULPRIT_IDLE_CPU;
    else if (*key->text && strcmp(key->text, KEY_OTHER) != 0)
        key->culprit = CULPRIT_HOST_TASK;
    if (is_kernel_thread) {
        key->owner = name_of_pid(guest, neighbours, pid);
        key->is_guessed = !key->owner;
    }
}

/* A CPU's log holds only the last switches of a long wait, and the rest is `other`. That is taken
 * to be like the tasks that are known, if those are mostly of one kind. */
static enum culprit guess_the_rest(const struct subject_guest *guest)
{
    double by[CULPRIT_COUNT] = {0};
    array_each(key, guest->keys)
        by[key->culprit] += key->event == EVENT_WAIT ? (double)key->row->time_ns : 0;
    double known = by[CULPRIT_NEIGHBOUR] + by[CULPRIT_HOST_TASK] + by[CULPRIT_ITSELF];
    /* A few known stretches say nothing about a hundred times as much. */
    if (100 * known < by[CULPRIT_UNKNOWN])
        return CULPRIT_UNKNOWN;
    if (3 * by[CULPRIT_NEIGHBOUR] > 2 * known)
        return CULPRIT_NEIGHBOUR;
    return 3 * by[CULPRIT_HOST_TASK] > 2 * known ? CULPRIT_HOST_TASK : CULPRIT_UNKNOWN;
}

/* A thread that works for some guest works for the only one that there is. */
static void identify_all(const struct subject_guest *guest, const struct survey *neighbours,
                         bool is_alone, struct key *keys)
{
    array_each(key, keys) {
        if (key->event == EVENT_WAIT)
            identify(guest, neighbours, key);
        if (is_alone && key->culprit == CULPRIT_NEIGHBOUR && key->is_guessed)
            key->culprit = CULPRIT_ITSELF;
    }
}

static void blame_the_rest(struct key *keys, enum culprit culprit)
{
    array_each(key, keys)
        if (key->event == EVENT_WAIT && key->culprit == CULPRIT_UNKNOWN) {
            key->culprit = culprit;
            key->is_guessed = true;
        }
}

void culprits_identify(struct survey *survey, const struct survey *neighbours,
                       const struct survey *hosts)
{
    array_each(guest, survey->subjects) {
        const struct subject_guest *host = survey_find_host(hosts, guest->row);
        bool is_alone = host && host->row->guests == 1;
        identify_all(guest, neighbours, is_alone, guest->keys);
        identify_all(guest, neighbours, is_alone, guest->keys_of_vcpus);
        enum culprit rest = guess_the_rest(guest);
        blame_the_rest(guest->keys, rest);
        blame_the_rest(guest->keys_of_vcpus, rest);
    }
}
