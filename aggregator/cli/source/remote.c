/* An aggregator as a source. A question connects if need be, waits for the Welcome, is sent, and
 * is answered. If the link closes or stays quiet for too long, the question fails, and the next
 * one connects again. */
#include "aggregator/analysis/question.h"
#include "aggregator/cli/source/kind.h"
#include "aggregator/query/answer.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/net/link.h"

enum { WELCOME_TIMEOUT_MS = 15000, ANSWER_TIMEOUT_MS = 120000 };

struct remote {
    struct source source;
    struct identity *identity;
    struct address address;
    uv_timer_t timer;
    struct link *link;
    bool welcomed;
    bool closing;
    bool timer_closed;
    const char *fault; /* why the link was closed here; the question fails when it has gone */
    uint8_t *pieces;
};

static void free_when_unused(struct remote *remote)
{
    if (remote->link || !remote->timer_closed)
        return;
    identity_close(remote->identity);
    arrfree(remote->pieces);
    source_free(&remote->source);
}

static void give_up(struct remote *remote, const char *fault)
{
    remote->fault = fault;
    link_close(remote->link);
}

static void on_timeout(uv_timer_t *timer)
{
    give_up(timer->data, "it did not answer in time");
}

static void send_question(struct remote *remote)
{
    link_send_record(remote->link, WIRE_RECORD(QUERY, query, remote->source.query));
    uv_timer_start(&remote->timer, on_timeout, ANSWER_TIMEOUT_MS, 0);
}

static void pass_part_on(struct remote *remote, struct bytes part)
{
    const struct recording_sink *sink = &remote->source.options->sink;
    struct error error = {0};
    if (!sink->take) {
        give_up(remote, "its answer does not fit the question");
    } else if (sink->take(sink->context, part, &error)) {
        uv_update_time(remote->timer.loop);
        uv_timer_start(&remote->timer, on_timeout, ANSWER_TIMEOUT_MS, 0);
    } else {
        uv_timer_stop(&remote->timer);
        link_close(remote->link);
        source_reply(&remote->source, NULL, &error);
    }
}

static void take_answer(struct remote *remote, const Wire__Answer *record)
{
    const Wire__Query *query = remote->source.query;
    if (record->has_progress) {
        if (record->progress >= 0 && record->progress <= 1)
            remote->source.permille = (unsigned)(1000 * record->progress);
        uv_timer_start(&remote->timer, on_timeout, ANSWER_TIMEOUT_MS, 0);
        return;
    }
    static const char cannot_redact[] = "it cannot hide other guests; upgrade it";
    if (record->has_recording_part && query->redaction && !record->is_redacted) {
        give_up(remote, cannot_redact);
        return;
    }
    if (record->has_recording_part) {
        pass_part_on(remote,
                     (struct bytes){record->recording_part.data, record->recording_part.len});
        return;
    }
    struct error error = {0};
    Wire__Answer *answer;
    bool joined = answer_join(&remote->pieces, record, &answer, &error);
    if (joined && !answer)
        return;
    if (!joined && !record->error) {
        give_up(remote, "its answer is malformed or too large; use --limit or a filter");
    } else if (answer &&
               (answer->n_tables != query->n_tables || (query->totals && !answer->totals))) {
        message_free(answer);
        give_up(remote, "its answer does not fit the question");
    } else if (answer && query->redaction && !answer->is_redacted) {
        message_free(answer);
        give_up(remote, cannot_redact);
    } else {
        uv_timer_stop(&remote->timer);
        source_reply(&remote->source, answer, &error);
    }
}

static void on_item(void *context, const struct stream_item *item)
{
    struct remote *remote = context;
    if (item->kind != STREAM_RECORD || !remote->source.query)
        return;
    if (item->record->kind_case == WIRE__RECORD__KIND_WELCOME && !remote->welcomed) {
        remote->welcomed = true;
        send_question(remote);
    } else if (item->record->kind_case == WIRE__RECORD__KIND_ANSWER) {
        take_answer(remote, item->record->answer);
    }
}

static void on_closed(void *context, enum link_end end, const char *reason)
{
    (void)end;
    struct remote *remote = context;
    struct error error = {0};
    error_set(&error, "the aggregator at %s: %s", remote->address.text,
              remote->fault ? remote->fault : reason);
    remote->link = NULL;
    remote->fault = NULL;
    remote->welcomed = false;
    arrfree(remote->pieces);
    if (remote->closing) {
        free_when_unused(remote);
    } else if (remote->source.query) {
        uv_timer_stop(&remote->timer);
        source_reply(&remote->source, NULL, &error);
    }
}

static void ask_remote(struct source *source)
{
    static const struct link_events events = {.item = on_item, .closed = on_closed};
    struct remote *remote = (struct remote *)source;
    if (remote->link) {
        send_question(remote);
        return;
    }
    remote->link =
        link_connect(remote->timer.loop, remote->identity, &remote->address, &events, remote);
    uv_timer_start(&remote->timer, on_timeout, WELCOME_TIMEOUT_MS, 0);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct remote *remote = timer->data;
    remote->timer_closed = true;
    free_when_unused(remote);
}

static void close_remote(struct source *source)
{
    struct remote *remote = (struct remote *)source;
    remote->closing = true;
    if (remote->link && remote->welcomed && !source->query)
        link_finish(remote->link);
    else
        link_close(remote->link);
    uv_close((uv_handle_t *)&remote->timer, on_timer_closed);
}

static bool check_options(const struct source_options *options, struct address *address,
                          struct error *error)
{
    if (!options->server)
        return FAIL_WRONG_CALL(error, "name a source: --server HOST:PORT with --identity FILE, "
                                      "-i FILE, or --local");
    if (!options->identity.path)
        return FAIL_WRONG_CALL(error, "an aggregator needs --identity FILE; make one with "
                                      "`kvmfleet pki issue DIR reader NAME -o FILE`");
    if (options->for_ns)
        return FAIL_WRONG_CALL(error, "--for bounds --local or a pipe; ask an aggregator --since");
    return address_parse(options->server, address, error) || FAIL_CONTEXT(error, "--server");
}

struct source *remote_open(uv_loop_t *loop, const struct source_options *options,
                           struct error *error)
{
    static const struct source_kind kind = {ask_remote, close_remote, NULL};
    struct address address = {0};
    if (!check_options(options, &address, error))
        return NULL;
    struct identity *identity =
        identity_open(&options->identity, ROLE_BIT(ROLE_READER) | ROLE_BIT(ROLE_OPERATOR), error);
    if (!identity)
        return NULL;
    struct remote *remote = NEW(struct remote);
    remote->source = (struct source){.kind = &kind, .name = text_copy(address.text)};
    remote->identity = identity;
    remote->address = address;
    uv_timer_init(loop, &remote->timer);
    remote->timer.data = remote;
    return &remote->source;
}
