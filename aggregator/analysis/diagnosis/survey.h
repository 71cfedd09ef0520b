/* One question about hosts or guests, and its answer sorted by whom each row is about. */
#pragma once

#include "aggregator/analysis/remedies/machine.h"
#include "aggregator/query/meaning.h"
#include "aggregator/query/query.h"
#include "common/base/intern_table.h"
#include "common/model/event.h"

/* The figures of a row. survey.c says which rows have them in steps. */
enum figure {
    FIGURE_COUNT,
    FIGURE_TIME_NS,
    FIGURE_CPU_NS,
    FIGURE_VCPU_SECONDS,
    FIGURE_VCPUS,
    FIGURE_POLL_SHARE,
    FIGURE_WAIT_SHARE,
    FIGURE_BLOCKED_SHARE,
    FIGURE_CORES,
    FIGURE_RATE,
    FIGURE_MEMORY_PRESSURE,
    FIGURE_IO_PRESSURE,
    FIGURE_GUEST_CORES,
    FIGURE_MEMORY_STALL,
    FIGURE_SWAPPED_BYTES,
    FIGURE_MAJOR_FAULTS,
    FIGURE_LOCAL_SHARE,
    FIGURE_MEAN_NS,
    FIGURE_BYTES,
    FIGURE_DROPS,
    FIGURES
};

/* Those that only the rules of services read. */
enum {
    SERVICE_EVENTS = 1U << EVENT_THREAD | 1U << EVENT_DISK | 1U << EVENT_BLOCK | 1U << EVENT_NET
};

/* In place of a step's number. */
enum { WHOLE_WINDOW = -1 };

struct survey_plan {
    bool of_hosts;
    bool of_services;       /* the subjects have their memory in steps too */
    bool is_screening;      /* only the subjects have steps, and not their keys */
    bool tells_vcpus_apart; /* as far as the archive still does */
    uint32_t events;        /* a bit for each whose keys are wanted */
    struct span window;
    int64_t step_ns; /* zero for no steps */
    uint64_t resolution_ns;
    Wire__Filter filter;
};

/* What ran while a vCPU waited, or keeps a device busy. */
enum culprit {
    CULPRIT_UNKNOWN,
    CULPRIT_NEIGHBOUR,
    CULPRIT_ITSELF,
    CULPRIT_HOST_TASK,
    CULPRIT_QUOTA,
    CULPRIT_IDLE_CPU,
    CULPRIT_STORE, /* no one guest overloads the device */
    CULPRIT_COUNT
};

/* One row of a guest, with what its key stands for. */
struct key {
    const Wire__Row *row;
    const Wire__Row *guest;
    const char *text; /* untrusted */
    enum event event;
    enum row_class row_class; /* of an exit, or of the exits that an access causes */

    /* Of an access. */
    enum device device;
    uint64_t number;
    bool is_write;

    /* Of a wait, or of a device. */
    enum culprit culprit;
    const char *owner; /* the guest for which this kernel thread works or that overloads it */
    bool is_guessed;   /* the row itself does not name its culprit */
    unsigned sharers;  /* other guests that use the device */
};

/* A host, or one run of a guest. It borrows from the answer. The arrays are growable. */
struct subject_guest {
    const Wire__Row *row; /* of all its exits, with facts */
    struct key *keys;
    const Wire__Row **vcpus;   /* for vcpu_ledger() */
    struct key *keys_of_vcpus; /* of the whole window, and only the largest of some events */
};

/* It starts as zeros. */
struct survey {
    Wire__Answer *answer;
    int64_t step_ns;
    bool is_screening;
    const Wire__Table *tables[EVENT_COUNT];
    struct subject_guest *subjects;
    struct intern_table hosts;
    struct intern_table names; /* of the subjects: a number of those, and an incarnation */
};

/* Free it with message_free(). */
Wire__Query *survey_question(const struct survey_plan *plan);
/* Takes the answer to that question over. */
void survey_take(struct survey *survey, const Wire__Query *question, Wire__Answer *answer);
void survey_clear(struct survey *survey);

/* The subject that a row of any answer is about, or NULL. */
const struct subject_guest *survey_find(const struct survey *survey, const Wire__Row *row);
/* In a survey of hosts: the one that the row is from, or NULL. */
const struct subject_guest *survey_find_host(const struct survey *hosts, const Wire__Row *row);
int survey_steps(const struct survey *survey);
/* The part of the window that the step covers. */
struct span survey_span(const struct survey *survey, int step);
double survey_seconds(const struct survey *survey, int step);
/* Whether the event was asked for, and any host measured it in the step. */
bool survey_has(const struct survey *survey, enum event event, int step);
/* Whether the row's own host did, throughout the step. */
bool survey_has_for(const struct survey *survey, enum event event, const Wire__Row *row, int step);
/* NaN if it is not known. */
double row_figure(const Wire__Row *row, enum figure figure, int step);
/* Seconds in each state. The kernel's part includes the VMM's. */
void vcpu_ledger(const Wire__Row *vcpu, int step, double seconds[STATE_COUNT]);

/* NULL if it has none. */
const struct key *subject_key(const struct subject_guest *subject, enum event event,
                              const char *text);
bool key_is_access(const struct key *key);
/* Whether an access is to a PCI device that is not known. */
bool key_is_in_bar(const struct key *key);
