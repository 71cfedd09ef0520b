/* Gets the findings of `explain`, now and then, to mark rows. For the whole fleet as it is now, it
 * takes those that the aggregator works out for everyone. For any other window, filter, thresholds
 * or source, it runs the rules itself. */
#pragma once

#include "aggregator/analysis/diagnosis/diagnosis_run.h"
#include "aggregator/cli/query_options.h"

struct examiner {
    /* Set by the owner; the rest starts as zeros. */
    const struct query_options *options;
    char **argv;
    struct thresholds thresholds;
    struct source *source;
    void (*on_answer)(void *context); /* after each answer or failure */
    void *context;

    Wire__Query *request; /* the times and the filter that the following are about */
    struct diagnosis_run *run;
    struct diagnosis diagnosis; /* the latest; it has no scope until there is one */
    char *failure;
    bool is_asking;
    bool wants_bulletin; /* the open question is for one, and still about the request */
    bool lacks_bulletins;
    uint64_t started_ns;
    uint64_t due_ns;
};

/* Forgets what it found if the request is a new one. */
void examiner_aim(struct examiner *examiner, const Wire__Query *request);
/* Asks the next question, if one is due. The source must have no other open. */
void examiner_go_on(struct examiner *examiner, bool is_live);
void examiner_clear(struct examiner *examiner);

/* Whether the symptom is of the row's guest, host or labels. A row without any has them all. */
symptom_test examiner_row_has;
bool examiner_marks(const struct examiner *examiner, const Wire__Row *row);
