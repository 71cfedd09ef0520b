/* The agent beside this program is started with a pipe for its output, and a file in memory for
 * its messages. Finishing waits for it, and kills it after ten seconds. It also ends when this
 * program does.
 *
 * If it fails, its own messages are the error. If it succeeds, they are passed on as a notice. */
#include "aggregator/cli/source/local_agent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/model/event.h"

#define AGENT "kvmfleet-agent"

enum { PATIENCE_MS = 10000, POLL_MS = 5, MESSAGE_BYTES = 1024, CANNOT_RUN = 127 };

static char *find_agent(struct error *error)
{
    SCOPED(scoped_free) char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        error_set_errno(error, "--local cannot find this program's folder");
        return NULL;
    }
    char *path = text_format("%s/" AGENT, dirname(self));
    if (access(path, X_OK) == 0)
        return path;
    error_set_errno(error, "--local needs the agent installed beside kvmfleet, as %s", path);
    free(path);
    return NULL;
}

/* A group of its own keeps the terminal's signals from it: its parent decides when it ends. */
static pid_t spawn(char *const *arguments, int input, int output, int messages)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent && setpgid(0, 0) == 0 &&
        (input == STDIN_FILENO || dup2(input, STDIN_FILENO) >= 0) &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(messages, STDERR_FILENO) >= 0)
        execv(arguments[0], arguments);
    _exit(CANNOT_RUN);
}

/* Fills in the first argument. */
static int start(struct local_agent *agent, char **arguments, int input, struct error *error)
{
    SCOPED(scoped_free) char *path = find_agent(error);
    if (!path)
        return -1;
    arguments[0] = path;

    int ends[2] = {-1, -1};
    int messages = memfd_create("messages", MFD_CLOEXEC);
    pid_t pid = messages >= 0 && pipe2(ends, O_CLOEXEC) == 0
                    ? spawn(arguments, input, ends[1], messages)
                    : -1;
    if (pid < 0) {
        error_set_errno(error, "cannot run %s", path);
        close(messages);
        close(ends[0]);
    } else {
        *agent = (struct local_agent){.pid = pid, .messages = messages};
    }
    close(ends[1]);
    return pid < 0 ? -1 : ends[0];
}

int local_agent_start(struct local_agent *agent, uint32_t probes, uint64_t for_ns,
                      uint64_t interval_ns, struct error *error)
{
    SCOPED(scoped_free) char *list = probes_describe(probes);
    SCOPED(scoped_free) char *duration = text_format("--for=%" PRIu64 "ns", for_ns);
    SCOPED(scoped_free) char *interval = text_format("--interval=%" PRIu64 "ns", interval_ns);
    char *arguments[] = {
        NULL, "record", "-o", "-", "--probes", list, duration, interval_ns ? interval : NULL, NULL};
    int descriptor = start(agent, arguments, STDIN_FILENO, error);
    agent->probes = probes;
    return descriptor;
}

int local_agent_start_timehist(struct local_agent *agent, struct bytes request, struct error *error)
{
    SCOPED(scoped_close) int input = memfd_create("request", MFD_CLOEXEC);
    if (input >= 0 && file_write_all(input, request) && lseek(input, 0, SEEK_SET) == 0)
        return start(agent, (char *[]){NULL, "timehist", NULL}, input, error);
    error_set_errno(error, "cannot write the request for " AGENT);
    return -1;
}

static int wait_for(pid_t pid)
{
    int status = 0;
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += POLL_MS) {
        if (waitpid(pid, &status, WNOHANG) != 0)
            return status;
        usleep(POLL_MS * 1000);
    }
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

/* Joins the lines, without the program's name in front of each. */
static char *read_messages(int descriptor)
{
    static const char prefix[] = AGENT ": ";
    char text[MESSAGE_BYTES] = {0};
    if (pread(descriptor, text, sizeof text - 1, 0) <= 0)
        return NULL;
    char *joined = NULL;
    SCOPED(text_free_all) char **lines = text_split(text, "\n");
    array_each(line, lines)
        text_join(&joined, "; ", "%s",
                  *line + (strncmp(*line, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0));
    return joined;
}

bool local_agent_finish(struct local_agent *agent, bool interrupt, char **said, struct error *error)
{
    *said = NULL;
    if (!agent->pid)
        return true;
    if (interrupt)
        kill(agent->pid, SIGTERM);
    int status = wait_for(agent->pid);
    char *messages = read_messages(agent->messages);
    close(agent->messages);
    agent->pid = 0;
    if (status == 0) {
        *said = messages;
        return true;
    }
    if (WIFSIGNALED(status))
        error_set(error, AGENT " was ended by a signal: %s", strsignal(WTERMSIG(status)));
    else if (messages)
        error_set(error, "%s", messages);
    else
        error_set(error, AGENT " failed with status %d", WEXITSTATUS(status));
    free(messages);
    return false;
}
