#include "aggregator/cli/source/conversation.h"

#include <stdio.h>
#include <unistd.h>

#include "aggregator/analysis/question.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/model/message.h"

enum { PATIENCE_MS = 1000, TICK_MS = 250 };

struct conversation {
    uv_loop_t loop;
    uv_timer_t ticker;
    uint64_t start_ms;
    struct source *source;
    double from;
    double to;
    int shown_width;             /* of the line of progress */
    struct intern_table notices; /* that were told */

    bool is_answered;
    Wire__Answer *answer;
    struct error *error;
};

static void erase_progress(struct conversation *conversation)
{
    if (conversation->shown_width)
        fprintf(stderr, "\r%*s\r", conversation->shown_width, "");
    conversation->shown_width = 0;
}

static void on_tick(uv_timer_t *ticker)
{
    struct conversation *conversation = ticker->data;
    double part = source_progress(conversation->source);
    double done = conversation->from + part * (conversation->to - conversation->from);
    unsigned seconds = (uv_now(ticker->loop) - conversation->start_ms) / 1000;
    erase_progress(conversation);
    conversation->shown_width =
        done > 0
            ? fprintf(stderr, "working: %u s, %d%%; Ctrl-C stops it", seconds, (int)(100 * done))
            : fprintf(stderr, "working: %u s; Ctrl-C stops it", seconds);
}

struct conversation *conversation_open(const struct source_options *options, enum source_mode mode,
                                       struct error *error)
{
    struct conversation *conversation = NEW(struct conversation);
    if (!source_loop_open(&conversation->loop, error)) {
        free(conversation);
        return NULL;
    }
    uv_timer_init(&conversation->loop, &conversation->ticker);
    conversation->ticker.data = conversation;
    conversation->start_ms = uv_now(&conversation->loop);
    conversation->to = 1;
    if (isatty(STDERR_FILENO))
        uv_timer_start(&conversation->ticker, on_tick, PATIENCE_MS, TICK_MS);
    conversation->source = source_open(&conversation->loop, options, mode, error);
    if (conversation->source)
        return conversation;
    conversation_close(conversation);
    return NULL;
}

void conversation_close(struct conversation *conversation)
{
    if (!conversation)
        return;
    uv_close((uv_handle_t *)&conversation->ticker, NULL);
    source_close(conversation->source);
    uv_run(&conversation->loop, UV_RUN_DEFAULT);
    uv_loop_close(&conversation->loop);
    intern_table_clear(&conversation->notices);
    free(conversation);
}

static void on_answer(void *context, Wire__Answer *answer, const struct error *error)
{
    struct conversation *conversation = context;
    conversation->is_answered = true;
    conversation->answer = answer;
    if (!answer)
        *conversation->error = *error;
    uv_stop(&conversation->loop);
}

Wire__Answer *conversation_ask(struct conversation *conversation, const Wire__Query *query,
                               struct error *error)
{
    Wire__Query request = *query;
    request.progress = true;
    conversation->is_answered = false;
    conversation->error = error;
    uv_update_time(&conversation->loop);
    source_ask(conversation->source, &request, on_answer, conversation);
    while (!conversation->is_answered)
        uv_run(&conversation->loop, UV_RUN_DEFAULT);
    erase_progress(conversation);
    return conversation->answer;
}

void conversation_set_part(struct conversation *conversation, double from, double to)
{
    conversation->from = from;
    conversation->to = to;
}

bool conversation_find_window(struct conversation *conversation, const Wire__Query *query,
                              struct span *window, int64_t *earliest_ns, struct error *error)
{
    Wire__Query request = QUERY(.since = query->since, .until = query->until, .at = query->at,
                                .default_span_ns = query->default_span_ns, .filter = query->filter);
    conversation_set_part(conversation, 0, 0);
    SCOPED(scoped_message) Wire__Answer *answer = conversation_ask(conversation, &request, error);
    conversation_set_part(conversation, 0, 1);
    if (!answer)
        return false;
    *window = answer->has_start_ns ? (struct span){answer->start_ns, answer->end_ns}
                                   : (struct span){0, 0};
    *earliest_ns = answer->earliest_ns;
    return true;
}

void conversation_tell_notices(struct conversation *conversation, const Wire__Answer *answer)
{
    repeated_each(notice, answer, notices) {
        uint32_t fresh = intern_table_size(&conversation->notices);
        if (intern_table_add_text(&conversation->notices, notice) == fresh)
            log_warning("%s", notice);
    }
}

Wire__Answer *source_ask_once(const struct source_options *options, enum source_mode mode,
                              const Wire__Query *query, struct error *error)
{
    struct conversation *conversation = conversation_open(options, mode, error);
    Wire__Answer *answer = conversation ? conversation_ask(conversation, query, error) : NULL;
    conversation_close(conversation);
    return answer;
}
