#include "aggregator/cli/source/kind.h"

#include <stdlib.h>

#include "common/model/message.h"

bool source_loop_open(uv_loop_t *loop, struct error *error)
{
    int status = uv_loop_init(loop);
    return status == 0 || FAIL(error, "cannot start an event loop: %s", uv_strerror(status));
}

struct source *source_open(uv_loop_t *loop, const struct source_options *options,
                           enum source_mode mode, struct error *error)
{
    struct source *source = source_is_remote(options) ? remote_open(loop, options, error)
                                                      : recorded_open(loop, options, mode, error);
    if (source)
        source->options = options;
    return source;
}

void source_ask(struct source *source, const Wire__Query *query, source_callback *callback,
                void *context)
{
    Wire__Query whole = *query;
    whole.redaction = source->options->redaction;
    source->query = message_copy(&whole);
    source->callback = callback;
    source->context = context;
    source->permille = 0;
    source->kind->ask(source);
}

void source_end_input(struct source *source)
{
    if (source->kind->end_input)
        source->kind->end_input(source);
}

void source_close(struct source *source)
{
    if (source)
        source->kind->close(source);
}

const char *source_name(const struct source *source)
{
    return source->name;
}

bool source_has_ended(const struct source *source)
{
    return source->has_ended;
}

double source_progress(const struct source *source)
{
    return source->permille / 1000.0;
}

void source_reply(struct source *source, Wire__Answer *answer, const struct error *error)
{
    message_free(source->query);
    source->query = NULL;
    source->callback(source->context, answer, answer ? NULL : error);
}

void source_free(struct source *source)
{
    message_free(source->query);
    free(source->name);
    free(source);
}
