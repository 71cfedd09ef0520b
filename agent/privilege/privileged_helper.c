#include "agent/privilege/privileged_helper.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/guests/process.h"
#include "agent/privilege/capabilities.h"
#include "common/base/file.h"
#include "common/base/log.h"

enum task { KEEP, OPEN_EVENT, FIND_VCPU, IDENTIFY_PROGRAM, OPEN_PROBES };

struct request {
    uint64_t kept;
    uint32_t task;
    uint32_t pid;
    uint32_t thread_id;
    struct event_wish wish;
    struct program_identity program;
};

struct reply {
    int32_t code; /* errno, or zero */
    uint32_t vcpu;
    struct program_identity program;
};

static struct {
    pid_t pid;
    int channel;
    int tap_channel; /* it stays open, since another thread may be waiting on it */
    _Atomic bool is_engaged;
    bool was_missed;
} privileged_helper;

static int open_event(struct event_wish wish, int group)
{
    bool reports_tasks = !wish.tracepoint_id;
    struct perf_event_attr attribute = {
        .size = sizeof attribute,
        .type = reports_tasks ? PERF_TYPE_SOFTWARE : PERF_TYPE_TRACEPOINT,
        .config = reports_tasks ? PERF_COUNT_SW_DUMMY : wish.tracepoint_id,
        .sample_period = 1,
        .sample_type =
            PRIVILEGED_HELPER_SAMPLE_LAYOUT | (wish.with_chains ? PERF_SAMPLE_CALLCHAIN : 0),
        .exclude_callchain_user = 1,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = !reports_tasks && group < 0,
        .comm = reports_tasks,
        .task = reports_tasks,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    return (int)syscall(SYS_perf_event_open, &attribute, -1, wish.cpu, group, PERF_FLAG_FD_CLOEXEC);
}

/* What goes along with a message. */
struct descriptors {
    int of[QEMU_DESCRIPTORS]; /* those that are not -1 come first */
};

static struct descriptors only(int descriptor)
{
    struct descriptors descriptors;
    for (size_t index = 0; index < LENGTH(descriptors.of); index++)
        descriptors.of[index] = index ? -1 : descriptor;
    return descriptors;
}

static void close_all(struct descriptors *descriptors)
{
    for (size_t index = 0; index < LENGTH(descriptors->of); index++)
        scoped_close(&descriptors->of[index]);
}

static struct reply carry_out(const struct request *request, int given, struct descriptors *made)
{
    struct reply reply = {0};
    struct error error;
    if (request->task == KEEP)
        reply.code = capabilities_keep(request->kept, &error) ? 0 : error.code;
    else if (request->task == FIND_VCPU)
        reply.code = process_thread_vcpu(request->pid, request->thread_id, &reply.vcpu) ? 0 : ESRCH;
    else if (request->task == IDENTIFY_PROGRAM)
        reply.code = qemu_probes_identify(request->pid, &reply.program) ? 0 : ESRCH;
    else if (request->task == OPEN_PROBES)
        reply.code = qemu_probes_open(request->pid, request->program, made->of);
    else if ((made->of[0] = open_event(request->wish, given)) < 0)
        reply.code = errno;
    return reply;
}

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct descriptors))];
};

static bool send_with(int channel, void *data, size_t size, struct descriptors descriptors)
{
    size_t count = 0;
    while (count < LENGTH(descriptors.of) && descriptors.of[count] >= 0)
        count++;
    union attachment attachment = {.space = {0}};
    attachment.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    attachment.header.cmsg_level = SOL_SOCKET;
    attachment.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&attachment.header), &descriptors, sizeof descriptors);
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = count ? attachment.header.cmsg_len : 0};
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* The kernel drops the descriptors that find no room. */
static bool receive_with(int channel, void *data, size_t size, struct descriptors *descriptors)
{
    union attachment attachment = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = CMSG_LEN(sizeof *descriptors)};
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC));
    if (attachment.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptors, CMSG_DATA(&attachment.header),
               attachment.header.cmsg_len - CMSG_LEN(0));
    return received == (ssize_t)size;
}

static void *serve_taps(void *context)
{
    int channel = *(const int *)context;
    for (uint32_t pid; recv(channel, &pid, sizeof pid, 0) == sizeof pid;) {
        struct taps taps = taps_find(pid);
        send_with(channel, &taps, sizeof taps, only(-1));
    }
    return NULL;
}

/* A search for taps may hang on the RTNL lock, and so has a thread of its own. That starts with the
 * capabilities of the one that makes it. */
static int start_serving_taps(int *channel)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, serve_taps, channel);
    return code ?: pthread_detach(thread);
}

/* Signals are meant for the agent, which needs its privileged helper to the last. */
static void serve(int channel, int *tap_channel)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "kvmfleet-helper");
    for (;;) {
        struct request request;
        SCOPED(close_all) struct descriptors given = only(-1);
        SCOPED(close_all) struct descriptors made = only(-1);
        if (!receive_with(channel, &request, sizeof request, &given))
            return;
        struct reply reply = carry_out(&request, given.of[0], &made);
        if (request.task == KEEP && !reply.code && tap_channel) {
            reply.code = start_serving_taps(tap_channel);
            tap_channel = NULL;
        }
        if (!send_with(channel, &reply, sizeof reply, made))
            return;
    }
}

/* `made` may be NULL for a task that makes nothing. */
static struct reply ask(struct request request, int given, struct descriptors *made)
{
    struct descriptors none;
    made = made ?: &none;
    *made = only(-1);
    if (!privileged_helper.is_engaged)
        return carry_out(&request, given, made);
    struct reply reply;
    if (send_with(privileged_helper.channel, &request, sizeof request, only(given)) &&
        receive_with(privileged_helper.channel, &reply, sizeof reply, made))
        return reply;
    if (!privileged_helper.was_missed)
        log_warning("the agent's kvmfleet-helper process has ended, so it cannot open perf events "
                    "or number sleeping vCPUs; restart the agent");
    privileged_helper.was_missed = true;
    return (struct reply){.code = EPIPE};
}

int privileged_helper_open_event(struct event_wish wish, int group)
{
    struct descriptors made;
    errno = ask((struct request){.task = OPEN_EVENT, .wish = wish}, group, &made).code ?: EMFILE;
    return made.of[0];
}

bool privileged_helper_thread_vcpu(uint32_t pid, uint32_t thread_id, uint32_t *vcpu)
{
    struct reply reply =
        ask((struct request){.task = FIND_VCPU, .pid = pid, .thread_id = thread_id}, -1, NULL);
    if (!reply.code)
        *vcpu = reply.vcpu;
    return !reply.code;
}

bool privileged_helper_identify_program(uint32_t pid, struct program_identity *identity)
{
    struct reply reply = ask((struct request){.task = IDENTIFY_PROGRAM, .pid = pid}, -1, NULL);
    *identity = reply.program;
    return !reply.code;
}

int privileged_helper_open_probes(uint32_t pid, struct program_identity identity,
                                  int descriptors[QEMU_DESCRIPTORS])
{
    struct descriptors made;
    int code =
        ask((struct request){.task = OPEN_PROBES, .pid = pid, .program = identity}, -1, &made).code;
    memcpy(descriptors, &made, sizeof made);
    return code ?: made.of[1 + QEMU_FAILED] < 0 ? EMFILE : 0;
}

struct taps privileged_helper_find_taps(uint32_t pid)
{
    if (!privileged_helper.is_engaged)
        return taps_find(pid);
    struct taps taps;
    struct descriptors none;
    bool is_answered = send_with(privileged_helper.tap_channel, &pid, sizeof pid, only(-1)) &&
                       receive_with(privileged_helper.tap_channel, &taps, sizeof taps, &none);
    return is_answered ? taps : (struct taps){0};
}

/* The agent ends if this fails. */
bool privileged_helper_start(struct error *error)
{
    int ends[2];
    int tap_ends[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, tap_ends) != 0 || (pid = fork()) < 0)
        return FAIL_ERRNO(error, "cannot start the helper");
    if (pid == 0) {
        close(ends[0]);
        close(tap_ends[0]);
        serve(ends[1], &tap_ends[1]);
        _exit(0);
    }
    close(ends[1]);
    close(tap_ends[1]);
    privileged_helper.pid = pid;
    privileged_helper.channel = ends[0];
    privileged_helper.tap_channel = tap_ends[0];
    return true;
}

bool privileged_helper_engage(uint64_t kept, struct error *error)
{
    privileged_helper.is_engaged = true;
    errno = ask((struct request){.task = KEEP, .kept = kept}, -1, NULL).code;
    return !errno || FAIL_ERRNO(error, "the helper cannot give up its capabilities");
}

void privileged_helper_stop(void)
{
    if (!privileged_helper.pid)
        return;
    close(privileged_helper.channel);
    TEMP_FAILURE_RETRY(waitpid(privileged_helper.pid, NULL, 0));
    privileged_helper.pid = 0;
    privileged_helper.is_engaged = false;
}
