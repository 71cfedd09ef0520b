#include "aggregator/planner/query_job.h"

#include "aggregator/planner/retrieval.h"
#include "aggregator/query/answer.h"
#include "aggregator/query/query.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    SLOWEST_BYTES_A_SECOND = 100 << 10,
    CLONES_NAMED = 5,
    MOST_LEFT_OUT = 3,
    MOST_POOLED_READINGS = 4
};

struct work {
    struct query_job *job;
    struct query *query;
    struct retrieval retrieval;
};

struct query_job *query_job_new(const Wire__Query *request, uint64_t deadline_ns, void *asker)
{
    struct query_job *job = NEW(struct query_job);
    job->request = message_copy(request);
    job->deadline_ns = deadline_ns;
    arrput(job->askers, asker);
    return job;
}

void query_job_free(struct query_job *job)
{
    if (!job)
        return;
    message_free(job->request);
    host_statuses_clear(&job->host_statuses);
    arrfree(job->askers);
    arrfree(job->encoding);
    arrfree(job->frames);
    free(job);
}

static bool may_go_on(void *context, double done, struct error *error)
{
    const struct work *work = context;
    atomic_store_explicit(&work->job->permille, (unsigned)(1000 * done), memory_order_relaxed);
    if (work->job->abandoned)
        return FAIL(error, "the query was abandoned");
    return clock_monotonic_ns() < work->job->deadline_ns ||
           FAIL(error, "the query ran past the aggregator's --query-timeout; ask for a shorter "
                       "window, or for fewer hosts");
}

/* The asker sets the pace of a recording, so each part earns time. */
static bool send_part(void *context, struct bytes part, struct error *error)
{
    struct query_job *job = context;
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.has_recording_part = true;
    answer.has_is_redacted = answer.is_redacted = job->request->redaction != NULL;
    answer.recording_part = message_bytes(part);
    SCOPED(scoped_array) uint8_t *frames = NULL;
    frame_append_record(&frames, WIRE_RECORD(ANSWER, answer, &answer));
    job->deadline_ns += part.size * NS_PER_SECOND / SLOWEST_BYTES_A_SECOND;
    return job->sink.take(job->sink.context, buffer_bytes(frames), error);
}

static bool add_interval(void *context, const struct interval *interval, struct error *error)
{
    const struct work *work = context;
    return query_add(work->query, interval, error);
}

static void note_hosts(const struct work *work, const struct stored_host *hosts)
{
    const struct host_statuses *host_statuses = &work->job->host_statuses;
    SCOPED(scoped_free)
    bool *is_stored = memory_zeroed(arrlenu(host_statuses->all) + 1, sizeof(bool));
    array_each(host, hosts) {
        const struct host_status *host_status =
            host_statuses_find(host_statuses, host->facts->name);
        bool has_ended = !host->has_agent || (host_status && host_status->is_forgotten);
        struct known_host known = {.facts = host->facts,
                                   .first_ns = host->first_ns,
                                   .last_ns = host->last_ns,
                                   .connected = host_status && host_status->connected,
                                   .host_status =
                                       host_status ? host_status : &(struct host_status){0},
                                   .recording_end_ns = has_ended ? host->last_ns : 0};
        query_note_host(work->query, &known);
        if (host_status)
            is_stored[host_status - host_statuses->all] = true;
    }
    for (uint32_t number = 0; number < arrlenu(host_statuses->all); number++) {
        Wire__Host facts = WIRE__HOST__INIT;
        facts.name = (char *)intern_table_key(&host_statuses->names, number);
        if (!is_stored[number] && host_statuses->all[number].connected &&
            !work->job->request->scope && !work->retrieval.has_only_named_hosts)
            query_note_host(work->query,
                            &(struct known_host){&facts, .connected = true,
                                                 .host_status = &host_statuses->all[number]});
    }
}

static void warn_of_clones(const struct work *work, Wire__Answer *answer)
{
    const struct host_statuses *host_statuses = &work->job->host_statuses;
    size_t count = 0;
    array_each(host_status, host_statuses->all) {
        const char *host =
            intern_table_key(&host_statuses->names, host_status - host_statuses->all);
        if (!*host_status->clone_address || !query_wants_host(work->query, host) ||
            ++count > CLONES_NAMED)
            continue;
        SCOPED(scoped_free)
        char *notice = text_format("a second machine, at %s, has the identity of %s and is turned "
                                   "away; enrol it under a name of its own",
                                   host_status->clone_address, host);
        answer_add_notice(answer, notice);
    }
}

static void warn_of_clock(const struct host_statuses *host_statuses, Wire__Answer *answer)
{
    if (!host_statuses->clock_error_ns)
        return;
    SCOPED(scoped_free)
    char *notice = host_statuses_describe_clock(host_statuses->clock_error_ns,
                                                host_statuses->is_time_confirmed);
    answer_add_notice(answer, notice);
}

/* To those who ask how the hosts stand. */
static void warn_of_space(const Wire__Query *request, const struct store_view *view,
                          Wire__Answer *answer)
{
    struct store_space space = store_view_space(view);
    if (!request->n_tables || !request->tables[0]->facts)
        return;
    if (space.is_full)
        answer_add_notice(answer,
                          "the aggregator's disk is full, so it takes no data, and agents "
                          "keep theirs; make room, or set --max-disk to let the oldest hours go");
    else if (space.is_short)
        answer_add_notice(answer,
                          "the aggregator's disk is down to --keep-free, so it drops seconds "
                          "and minutes before their time; add room");
}

static bool feed(struct work *work, struct store_view *view, int64_t now_ns, struct error *error)
{
    struct retrieval *retrieval = &work->retrieval;
    *retrieval = (struct retrieval){.view = view,
                                    .request = work->job->request,
                                    .query = work->query,
                                    .now_ns = now_ns,
                                    .visit = add_interval,
                                    .may_go_on = may_go_on,
                                    .context = work,
                                    .recent = work->job->recent,
                                    .live = work->job->live,
                                    .host_statuses = &work->job->host_statuses};
    if (!may_go_on(work, 0, error) || !retrieval_prepare(retrieval, error))
        return false;
    note_hosts(work, retrieval->hosts);
    return retrieval_run(retrieval, error);
}

static void append_frame(void *job, const Wire__Record *record)
{
    frame_append_record(&((struct query_job *)job)->frames, record);
}

void query_job_fail(struct query_job *job, const struct error *error)
{
    SCOPED(scoped_message) Wire__Answer *answer = answer_of_error(error);
    answer_split(answer, append_frame, job);
}

/* The host that the query may do without, now that it has failed; or NULL. An export is whole. */
static const char *find_excess(const struct work *work)
{
    if (!work->query || work->retrieval.wanted_count < 2 || work->job->request->recording)
        return NULL;
    return work->retrieval.excess_host ?: query_excess_host(work->query);
}

/* What one reading of the archive has learnt for the next. */
struct lessons {
    struct intern_table left_out;
    struct intern_table spared;
    unsigned readings;
    bool has_shortlist_failed;
    bool are_new;
};

static void lessons_clear(struct lessons *lessons)
{
    intern_table_clear(&lessons->left_out);
    intern_table_clear(&lessons->spared);
}

static Wire__Answer *attempt(struct query_job *job, struct store_view *view,
                             struct lessons *lessons, struct error *error)
{
    struct intern_table *left_out = &lessons->left_out;
    int64_t now_ns = host_statuses_now_ns(&job->host_statuses);
    struct work work = {.job = job, .query = query_new(job->request, now_ns, error)};
    if (work.query && job->memory_bytes)
        query_limit_memory(work.query, job->memory_bytes);
    if (work.query && job->sink.take)
        query_set_sink(work.query, (struct recording_sink){send_part, job});
    if (work.query && lessons->readings++ < MOST_POOLED_READINGS + intern_table_size(left_out))
        query_allow_pooling(work.query, &lessons->spared);
    if (work.query && !lessons->has_shortlist_failed)
        query_allow_shortlist(work.query);
    for (uint32_t number = 0; work.query && number < intern_table_size(left_out); number++)
        query_leave_out(work.query, intern_table_key(left_out, number));
    Wire__Answer *answer = NULL;
    bool is_fed = work.query && feed(&work, view, now_ns, error);
    lessons->are_new = is_fed && !query_settle(work.query);
    if (is_fed && !lessons->are_new)
        answer = query_finish(work.query, error);
    if (is_fed && query_shortlist_has_failed(work.query))
        lessons->are_new = lessons->has_shortlist_failed = true;
    for (size_t index = 0; answer && index < arrlenu(work.retrieval.plan.notices); index++)
        answer_add_notice(answer, work.retrieval.plan.notices[index]);
    if (answer)
        warn_of_clock(&job->host_statuses, answer);
    if (answer && !job->request->scope) {
        warn_of_space(job->request, view, answer);
        warn_of_clones(&work, answer);
    }
    uint32_t fresh = intern_table_size(left_out);
    if (!answer && find_excess(&work) && fresh < MOST_LEFT_OUT)
        lessons->are_new = intern_table_add_text(left_out, find_excess(&work)) == fresh;
    retrieval_clear(&work.retrieval);
    query_free(work.query);
    return answer;
}

Wire__Answer *query_job_work_out(struct query_job *job, struct store_view *view,
                                 struct error *error)
{
    SCOPED(lessons_clear) struct lessons lessons = {.are_new = true};
    Wire__Answer *answer = NULL;
    while (!answer && lessons.are_new)
        answer = attempt(job, view, &lessons, error);
    return answer;
}

void query_job_answer(struct query_job *job, struct store_view *view)
{
    struct error error;
    SCOPED(scoped_message) Wire__Answer *answer = query_job_work_out(job, view, &error);
    if (answer)
        answer_split(answer, append_frame, job);
    else
        query_job_fail(job, &error);
}
