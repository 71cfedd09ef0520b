#include "aggregator/ingest/desk.h"

#include "aggregator/ingest/worker.h"
#include "common/stream/writer.h"

enum { LIMIT_WAITING = 256, LIMIT_WAITING_OF_PARTY = 64, PROGRESS_MS = 500 };

struct seat {
    struct desk *desk;
    struct worker *worker;
    struct store_view *view;
    struct question *question;
};

struct desk {
    struct seat **seats;
    struct question **waiting;
    desk_callback *answered;
    uv_timer_t ticker;
};

static void on_tick(uv_timer_t *ticker)
{
    struct desk *desk = ticker->data;
    array_each(seat, desk->seats) {
        const struct question *question = (*seat)->question;
        if (!question || question->abandoned || !question->request->progress)
            continue;
        Wire__Answer report = WIRE__ANSWER__INIT;
        report.has_progress = true;
        report.progress = question->permille / 1000.0;
        SCOPED(scoped_array) uint8_t *frames = NULL;
        frame_append_record(&frames, WIRE_RECORD(ANSWER, answer, &report));
        desk->answered(question->asker, buffer_bytes(frames), false);
    }
}

/* No party takes the last seat of several, so its slow queries keep nobody else waiting. */
static struct question *take_next(struct desk *desk)
{
    for (size_t index = 0; index < arrlenu(desk->waiting); index++) {
        struct question *question = desk->waiting[index];
        size_t taken = 0;
        array_each(seat, desk->seats)
            taken += (*seat)->question && (*seat)->question->party == question->party;
        if (!taken || taken + 1 < arrlenu(desk->seats)) {
            arrdel(desk->waiting, index);
            return question;
        }
    }
    return NULL;
}

static void seat_next(struct desk *desk)
{
    array_each(seat, desk->seats) {
        if ((*seat)->question)
            continue;
        (*seat)->question = take_next(desk);
        if ((*seat)->question)
            worker_start((*seat)->worker);
    }
}

static void deliver(struct desk *desk, struct question *question)
{
    if (!question->abandoned)
        desk->answered(question->asker, buffer_bytes(question->frames), true);
    question_free(question);
}

static void work(void *context)
{
    struct seat *seat = context;
    question_answer(seat->question, seat->view);
}

static void on_done(void *context)
{
    struct seat *seat = context;
    deliver(seat->desk, seat->question);
    seat->question = NULL;
    seat_next(seat->desk);
}

struct desk *desk_open(uv_loop_t *loop, const struct store *store, unsigned threads,
                       desk_callback *answered, struct error *error)
{
    struct desk *desk = NEW(struct desk);
    desk->answered = answered;
    uv_timer_init(loop, &desk->ticker);
    desk->ticker.data = desk;
    uv_timer_start(&desk->ticker, on_tick, PROGRESS_MS, PROGRESS_MS);
    for (unsigned index = 0; index < threads; index++) {
        struct store_view *view = store_view_open(store, error);
        if (!view) {
            desk_close(desk);
            return NULL;
        }
        struct seat *seat = NEW(struct seat);
        *seat = (struct seat){desk, worker_new(loop, work, on_done, seat), view, NULL};
        arrput(desk->seats, seat);
    }
    return desk;
}

static void on_closed(uv_handle_t *ticker)
{
    free(ticker->data);
}

void desk_close(struct desk *desk)
{
    if (!desk)
        return;
    array_each(seat, desk->seats) {
        if ((*seat)->question)
            (*seat)->question->abandoned = true;
        worker_close((*seat)->worker);
        question_free((*seat)->question);
        store_view_close((*seat)->view);
        free(*seat);
    }
    array_each(question, desk->waiting)
        question_free(*question);
    arrfree(desk->seats);
    arrfree(desk->waiting);
    uv_close((uv_handle_t *)&desk->ticker, on_closed);
}

void desk_ask(struct desk *desk, struct question *question)
{
    size_t own = 0;
    array_each(other, desk->waiting)
        own += (*other)->party == question->party;
    if (arrlen(desk->waiting) < LIMIT_WAITING && own < LIMIT_WAITING_OF_PARTY) {
        arrput(desk->waiting, question);
        seat_next(desk);
        return;
    }
    struct error error;
    error_set(&error,
              "the aggregator is busy: %zu queries are waiting, %zu of them yours; try again",
              arrlenu(desk->waiting), own);
    question_fail(question, &error);
    deliver(desk, question);
}

void desk_forget(struct desk *desk, const void *asker)
{
    array_each(seat, desk->seats)
        if ((*seat)->question && (*seat)->question->asker == asker)
            (*seat)->question->abandoned = true;
    for (ptrdiff_t index = arrlen(desk->waiting) - 1; index >= 0; index--)
        if (desk->waiting[index]->asker == asker) {
            question_free(desk->waiting[index]);
            arrdel(desk->waiting, index);
        }
}
