/* A command's questions to a source, one after the other, each waited for. If standard error is a
 * terminal, work that takes long shows its progress there. An interrupt ends the program, and an
 * aggregator drops the question of a caller who has left. */
#pragma once

#include "aggregator/cli/source/source.h"
#include "aggregator/query/query.h"

struct conversation;

/* The options must outlive it. */
struct conversation *conversation_open(const struct source_options *options, enum source_mode mode,
                                       struct error *error);
void conversation_close(struct conversation *conversation);

/* The caller frees the answer. */
Wire__Answer *conversation_ask(struct conversation *conversation, const Wire__Query *query,
                               struct error *error);
/* Warns of each notice once, however many answers have it. */
void conversation_tell_notices(struct conversation *conversation, const Wire__Answer *answer);
/* The next question stands for this part of the command's work, which runs from 0 to 1. */
void conversation_set_part(struct conversation *conversation, double from, double to);

/* Finds the window that the query's times stand for, without going through an archive's data.
 * `earliest_ns` becomes the start of the source's first interval, or 0 if it has none. */
bool conversation_find_window(struct conversation *conversation, const Wire__Query *query,
                              struct span *window, int64_t *earliest_ns, struct error *error);

/* Opens, asks and closes. */
Wire__Answer *source_ask_once(const struct source_options *options, enum source_mode mode,
                              const Wire__Query *query, struct error *error);
