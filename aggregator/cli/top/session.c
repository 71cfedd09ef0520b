/* The screen opens with the first answer, so that a wrong call, or a password prompt of the ssh
 * that feeds the pipe, has the terminal as usual. From then on, the question that the screen calls
 * for is asked whenever it differs from the one that was answered, and each second while it is
 * live or failing. An answer to a question that is no longer the screen's is thrown away.
 *
 * After a key that needs a new answer, the old picture stays and further keys wait for a moment.
 * So a quick answer does not flicker, and keys that were typed ahead meet the rows they expect.
 *
 * The examiner has a connection of its own to an aggregator. Any other source it shares, and then
 * asks only while the screen has nothing to ask. */

#include <curses.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/screen/terminal.h"
#include "aggregator/cli/top/draw.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    /* Intervals end on the second, and have been stored by this point of the next. */
    TICK_PHASE_MS = 400,
    PATIENCE_MS = 300,
    SLOW_START_MS = 2000,
};

#define FRESH_NS (5 * NS_PER_SECOND / 2)

struct session {
    struct top top;
    uv_timer_t tick;
    uv_timer_t patience;
    struct terminal *terminal;
    int *keys; /* typed, and not yet acted on */

    Wire__Query *asked; /* the open question, or NULL */
    bool is_due;        /* the screen is to ask again, as soon as it can */
    uint64_t asked_ns;
    uint64_t news_ns;  /* when the source's clock was last seen to move */
    uint64_t fresh_ns; /* how long after that it is due to move again */

    bool has_failed;
    struct error *error;
};

static void finish(void *context)
{
    struct session *session = context;
    terminal_close(session->terminal);
    session->terminal = NULL;
    probes_stop(&session->top);
    if (session->top.examiner.source != session->top.source)
        source_close(session->top.examiner.source);
    source_close(session->top.source);
    uv_close((uv_handle_t *)&session->tick, NULL);
    uv_close((uv_handle_t *)&session->patience, NULL);
}

static bool is_settling(const struct session *session)
{
    return uv_is_active((const uv_handle_t *)&session->patience);
}

static void draw(struct session *session)
{
    struct top *top = &session->top;
    if (!session->terminal || is_settling(session))
        return;
    uint64_t age_ns = clock_monotonic_ns() - session->news_ns;
    bool is_stale = top->answer && (top->failure || age_ns > session->fresh_ns);
    top->stale_ns = period_is_live(&top->period) && is_stale ? (int64_t)MAX(age_ns, 1) : 0;
    screen_draw(top);
}

/* A limit that cuts nothing off makes no difference. */
static bool fits(const Wire__Query *asked, const Wire__Answer *answer, Wire__Query *wanted)
{
    uint32_t limit = wanted->tables[0]->limit;
    if (answer && answer->tables[0]->n_rows == answer->tables[0]->row_count)
        wanted->tables[0]->limit = asked->tables[0]->limit;
    bool is_equal = questions_are_equal(asked, wanted);
    wanted->tables[0]->limit = limit;
    return is_equal;
}

static source_callback on_answer;

static bool source_is_shared(const struct top *top)
{
    return top->examiner.source == top->source;
}

static void ask_for_screen(struct session *session, bool is_due)
{
    struct top *top = &session->top;
    if (session->asked)
        return;
    is_due |= session->is_due;
    bool must_wait = source_is_shared(top) && top->examiner.is_asking;
    session->is_due = is_due && must_wait;
    if (must_wait)
        return;
    Wire__Query *wanted = top_question(top);
    if (!is_due && (top->failure || (top->answer && fits(top->question, top->answer, wanted)))) {
        message_free(wanted);
        return;
    }
    session->asked = wanted;
    session->asked_ns = clock_monotonic_ns();
    source_ask(top->source, wanted, on_answer, session);
}

static void ask(struct session *session, bool is_due)
{
    struct top *top = &session->top;
    ask_for_screen(session, is_due);
    Wire__Query request = QUERY(.filter = top->views[0].filter);
    period_apply(&top->period, &request, (Wire__Moment[2]){0});
    examiner_aim(&top->examiner, &request);
    if (top->answer && !top->failure && !(source_is_shared(top) && session->asked))
        examiner_go_on(&top->examiner, period_is_live(&top->period));
}

static void on_examined(void *context)
{
    ask(context, false);
    draw(context);
}

static void on_patience_over(uv_timer_t *timer);

static void act_on_keys(struct session *session)
{
    struct top *top = &session->top;
    while (arrlen(session->keys) && !is_settling(session)) {
        enum reaction reaction = keys_press(top, session->keys[0]);
        arrdel(session->keys, 0);
        if (reaction == REACTION_QUIT) {
            finish(session);
            return;
        }
        if (reaction == REACTION_ASK) {
            top_set_answer(top, NULL, NULL);
            text_replace(&top->failure, NULL);
            uv_timer_start(&session->patience, on_patience_over, PATIENCE_MS, 0);
        }
    }
    ask(session, false);
    draw(session);
}

static void on_patience_over(uv_timer_t *timer)
{
    struct session *session = timer->data;
    if (session->terminal)
        act_on_keys(session);
    else
        log_line("waiting for %s", source_name(session->top.source));
}

static void on_key(void *context, int key)
{
    struct session *session = context;
    arrput(session->keys, key);
    act_on_keys(session);
}

static void on_repaint(void *context)
{
    struct session *session = context;
    session->top.width = COLS;
    top_arrange(&session->top);
    draw(session);
}

static void on_tick(uv_timer_t *timer)
{
    struct session *session = timer->data;
    int64_t phase_ms = (clock_wall_ns() / NS_PER_MS - TICK_PHASE_MS) % 1000;
    /* A timer may fire a little early. */
    uv_timer_start(timer, on_tick, (phase_ms > 950 ? 2000 : 1000) - phase_ms, 0);
    struct top *top = &session->top;
    if (top->message && !top->message_seconds_left--)
        top_say(top, NULL);
    ask(session, period_is_live(&top->period) || (top->failure && !source_has_ended(top->source)));
    draw(session);
}

/* A pipe's clock moves once an interval, and an aggregator's with each answer. */
static void note_clock(struct session *session, const Wire__Answer *answer)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (answer->now_ns != session->top.period.now_ns)
        session->news_ns = now_ns;
    session->fresh_ns = FRESH_NS + (session->terminal ? now_ns - session->asked_ns : 0) +
                        (source_is_remote(session->top.source_options) ? 0 : answer->resolution_ns);
}

static bool open_terminal(struct session *session)
{
    static const struct terminal_events events = {on_key, on_repaint, finish};
    session->terminal = terminal_open(&session->top.loop, &events, session, session->error);
    if (!session->terminal)
        return false;
    session->top.width = COLS;
    uv_timer_start(&session->tick, on_tick, 0, 0);
    return true;
}

/* Whether the question that was answered is still the screen's. */
static bool is_wanted(const struct session *session, const Wire__Query *asked,
                      const Wire__Answer *answer)
{
    SCOPED(scoped_message) Wire__Query *wanted = top_question(&session->top);
    return fits(asked, answer, wanted);
}

static void on_answer(void *context, Wire__Answer *answer, const struct error *error)
{
    struct session *session = context;
    struct top *top = &session->top;
    SCOPED(scoped_message) Wire__Query *asked = session->asked;
    SCOPED(scoped_message) Wire__Answer *unused = answer;
    session->asked = NULL;
    if (answer && is_wanted(session, asked, answer)) {
        note_clock(session, answer);
        if (!top->period.has_ended && source_has_ended(top->source))
            top_say(top, "The input has ended.");
        top->period.has_ended = source_has_ended(top->source);
        period_note(&top->period, answer);
    }
    if (!session->terminal && (!answer || !open_terminal(session))) {
        if (!answer)
            *session->error = *error;
        session->has_failed = true;
        finish(session);
        return;
    }
    if (is_wanted(session, asked, answer)) {
        text_replace(&top->failure, answer ? NULL : error->message);
        if (answer)
            top_set_answer(top, message_copy(asked), answer);
        unused = NULL;
        uv_timer_stop(&session->patience);
    }
    act_on_keys(session);
}

bool session_run(const struct query_options *options, const struct preset *preset, char **argv,
                 struct error *error)
{
    struct session session = {.top.source_options = &options->source, .error = error};
    struct examiner *examiner = &session.top.examiner;
    *examiner = (struct examiner){options, argv, .on_answer = on_examined, .context = &session};
    if (!thresholds_parse(&examiner->thresholds, options->thresholds, error) ||
        !source_loop_open(&session.top.loop, error))
        return false;
    struct top *top = &session.top;
    top->source = source_open(&top->loop, &options->source, SOURCE_LIVE, error);
    if (top->source) {
        /* Inputs are taken for files until they turn out to be pipes, so a file is asked once. */
        top->period =
            (struct period){.typed = &options->query, .has_ended = options->source.inputs};
        if (source_is_remote(&options->source))
            examiner->source = source_open(&top->loop, &options->source, SOURCE_LIVE, error);
        examiner->source = examiner->source ?: top->source;
        arrput(top->views, view_of_options(&options->selection, &options->filter, preset));
        top->views[0].columns = column_choice_copy(&options->columns);
        uv_timer_init(&top->loop, &session.tick);
        uv_timer_init(&top->loop, &session.patience);
        session.tick.data = session.patience.data = &session;
        uv_timer_start(&session.patience, on_patience_over, SLOW_START_MS, 0);
        ask(&session, true);
    }
    uv_run(&top->loop, UV_RUN_DEFAULT);
    uv_loop_close(&top->loop);
    top_clear(top);
    message_free(session.asked);
    arrfree(session.keys);
    return top->source && !session.has_failed;
}
