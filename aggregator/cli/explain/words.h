/* Findings in words, for `explain` and for `top`. The caller frees each text. It is untrusted. */
#pragma once

#include "aggregator/analysis/diagnosis/findings.h"
#include "aggregator/analysis/diagnosis/symptom.h"
#include "aggregator/cli/query_options.h"
#include "common/base/text.h"

enum { WORDS_LABEL_WIDTH = 11, WORDS_MOST_LISTED = 5 };

struct paragraph {
    const char *label; /* NULL for the leading sentence; "" goes on under the label above */
    char *text;
    bool is_command; /* so it is better not broken into lines */
};

/* Appends to a growable array. It lists at most `most_listed` hosts or guests. Without flags, it
 * names no next command. */
void words_add_finding(struct paragraph **paragraphs, const struct finding *finding,
                       size_t most_listed, const char *source_flags);
void paragraphs_free(struct paragraph **paragraphs);

/* "web on hv-1", "hv-1", "200 guests". */
char *words_who(const struct finding *finding);
/* "0.400 cores", "0.120 vCPUs of steal"; NULL if no cost is known. */
char *words_cost(const struct rule *rule, double cpu_cost, double lost_cost);
/* A figure of the rule's kind: "3.67k/s", "12.0% of vCPU time". */
char *words_figure(const struct rule *rule, double figure);
/* One sentence: who, what, how much and since when. */
char *words_summary(const struct symptom *symptom);
char *words_evidence(const struct symptom *symptom);

/* Returns a growable array of texts, for text_free_all(). */
char **words_blind_spots(const struct diagnosis *diagnosis);

/* next_command.c. The command that shows more of a symptom, safe to paste into a shell. */

/* The flags for the same source and window, unless that `is_whole` recordings. Each has a space in
 * front. */
char *next_command_flags(const struct source_options *source, char **argv,
                         const Wire__Answer *scope, bool is_whole);
char *next_command(const struct symptom *symptom, const char *flags);
