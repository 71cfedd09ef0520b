/* The one table of what `explain` looks for. docs/reference/explain.md has each row. */
#pragma once

#include "aggregator/analysis/diagnosis/accounts.h"
#include "aggregator/analysis/remedies/remedies.h"
#include "aggregator/query/column.h"

/* What a rule compares with its threshold. */
enum level {
    /* Of a guest's keys that the rule's signals take. */
    LEVEL_RATE,
    LEVEL_RATE_PER_VCPU,
    LEVEL_TIME_SHARE, /* of its vCPUs' time */
    LEVEL_CORES,      /* beyond what ordinary work takes */
    LEVEL_COUNT,      /* in the whole window. It is grave, however short */
    /* Of a guest as a whole. */
    LEVEL_STOPPED,      /* the share of its vCPUs' time */
    LEVEL_AGAINST_PAST, /* exits for each vCPU, as a multiple of its baseline */
    /* Of a host. The last is CPU time on exits for each vCPU, as a multiple of its baseline. */
    LEVEL_MEMORY_PRESSURE,
    LEVEL_IO_PRESSURE,
    LEVEL_AGAINST_PEERS,
    /* Of the worst of its disks, roles of threads or interfaces. */
    LEVEL_LATENCY,     /* the mean, in milliseconds */
    LEVEL_HANGING,     /* the share of the time with a request that does not end */
    LEVEL_THREAD_WAIT, /* of the time that they wanted a CPU */
    LEVEL_DROPS,       /* of the packets */
    /* Of its memory. */
    LEVEL_MEMORY_STALL, /* seconds a second */
    LEVEL_SWAP_INS,     /* major faults a second */
    LEVEL_REMOTE,       /* of its resident memory */
    LEVEL_MIGRATING,    /* the share of the time */
    LEVEL_KINDS
};

struct level_kind {
    const char *suffix;          /* of its threshold: "", "%", "x" or "ms" */
    const char *threshold_words; /* what follows that in the list of rules */
    const char *figure_words;    /* what follows a figure in a finding */
    enum unit figure_unit;
    bool is_of_hosts;
    bool is_of_services; /* see services.h */
    bool has_baseline;
};

extern const struct level_kind level_kinds[LEVEL_KINDS];

/* Rules look at a guest in turns, and a key belongs to the first that fires on it. */
enum turn {
    TURN_SPECIFIC,
    TURN_ANY_ADDRESS,
    TURN_ANY_ACCESS,
    TURN_AFTER_STUCK,
    TURN_OUTLIER,
    TURN_REST, /* all of a harm that the others left */
    TURN_COUNT
};

enum confidence { CONFIDENCE_POSSIBLE, CONFIDENCE_LIKELY, CONFIDENCE_CERTAIN };

/* What a rule's meter has read in one step. */
struct look {
    const struct meter *meter;
    const struct reading *reading;
    int step;
    const struct subject_guest *guest;
    const struct step_account *account;
};

typedef bool key_test(const struct key *key);
typedef bool step_test(const struct look *look);

/* The keys of an event that pass each test that is set. */
struct signal {
    enum event event;
    enum device device;
    enum row_class row_class;
    enum culprit culprit;
    const char *keys; /* an extended glob of the kernel's names */
    key_test *takes;
    bool is_side_cost; /* it adds to the cost, and not to the figure */
    bool is_doubtful;  /* other things look the same */
};

/* Something more that a symptom's worst step may show. */
enum note_id {
    NOTE_LOOP,
    NOTE_CLOCK_LOOP,
    NOTE_CATCH_UP,
    NOTE_XAPIC,
    NOTE_GIC,
    NOTE_BUILT_IN_CARD,
    NOTE_HOST_TASK,
    NOTE_NOT_ENDED,
    NOTE_SHUT_DOWN,
    NOTE_PAUSED,
    NOTE_MIGRATING,
    NOTE_FEW_CPUS,
    NOTE_QUOTA,
    NOTE_NO_DISK_PROBES,
    NOTE_NO_BLOCK_PROBES,
    NOTE_NO_DEVICE,
    NOTE_VHOST_SATURATED,
    NOTE_NO_PACKETS,
    NOTE_COUNT
};

struct note {
    step_test *holds; /* NULL if it takes more than a step to see */
    const char *text; /* or NULL */
    enum remedy adds;
    enum remedy withholds;
};

enum { MOST_SIGNALS = 6, MOST_RULES = 56 };

struct rule {
    const char *name;
    const char *title;
    enum harm harm;
    enum level level;
    double threshold;
    const char *what; /* ends a sentence that has said who, and how much of that harm */
    struct signal signals[MOST_SIGNALS];
    step_test *applies;      /* a further condition, or NULL */
    double least_cost;       /* if more than is usual for its harm */
    double most_side_events; /* that one of its own events accounts for */
    double least_baseline;   /* a lower one counts as this */
    const char *cause;
    enum remedy remedies[MOST_REMEDIES];
    enum remedy last_resort; /* if there is room for none of those */
    unsigned notes;          /* a bit for each */
    enum turn turn;
    enum confidence confidence;
    bool needs_devices;     /* the `block` event, for its condition */
    bool is_notice;         /* its cost cannot be measured, and may be small */
    bool needs_ledger;      /* for its condition */
    bool brings_interrupts; /* each event that it counts leads to exits for an interrupt */
    bool fires_at_boot;
    bool may_be_shutdown; /* a microVM ends this way on purpose */
};

extern const struct rule rules[];
extern const size_t rule_count;
extern const struct note notes[NOTE_COUNT];

#define rules_each(rule)                                                                           \
    for (const struct rule *(rule) = rules; (rule) < rules + rule_count; (rule)++)

static inline bool rule_is_of_hosts(const struct rule *rule)
{
    return level_kinds[rule->level].is_of_hosts;
}

static inline bool rule_is_of_services(const struct rule *rule)
{
    return level_kinds[rule->level].is_of_services;
}

static inline bool rule_has_baseline(const struct rule *rule)
{
    return level_kinds[rule->level].has_baseline;
}

/* A guest may have been stopped on purpose. */
static inline bool rule_is_fault(const struct rule *rule)
{
    return rule->level != LEVEL_STOPPED;
}

/* The rule that takes what the others left of a harm that rules measure. */
const struct rule *rule_for_rest(enum harm harm);
/* The rule that holds a guest against its own past. */
const struct rule *rule_against_past(void);

bool rule_has_signals(const struct rule *rule);
/* A bit for each event of its signals, and for each that the rule reads. */
uint32_t rule_signal_events(const struct rule *rule);
uint32_t rule_events(const struct rule *rule);
/* The one without which it cannot be checked. */
enum event rule_main_event(const struct rule *rule);
/* The first of the rule's signals that takes the key, or NULL. */
const struct signal *rule_signal_for(const struct rule *rule, const struct key *key);
const char *confidence_name(enum confidence confidence);
