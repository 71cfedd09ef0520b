#include "agent/guests/process.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum { COMMAND_LINE_LIMIT = 2 << 20 };

/* Numbered as in proc(5). */
enum {
    FIELD_STATE = 3,
    FIELD_FLAGS = 9,
    FIELD_MAJOR_FAULTS = 12,
    FIELD_START = 22,
    FIELD_RESIDENT = 24,
    FIELD_CPU = 39
};

/* The root pid namespace has this inode number on every kernel. */
#define ROOT_PID_NAMESPACE 0xeffffffcU

static uint64_t tick_ns(void)
{
    return NS_PER_SECOND / sysconf(_SC_CLK_TCK);
}

uint64_t process_round_start(uint64_t start_ns)
{
    return start_ns - start_ns % tick_ns();
}

uint64_t process_clock_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

int64_t process_wall_start(uint64_t start_ns)
{
    int64_t age_ns = (int64_t)(process_clock_ns() - start_ns);
    return (clock_wall_ns() - age_ns) / NS_PER_SECOND * NS_PER_SECOND;
}

static bool parse_status(const char *text, struct process_status *status)
{
    enum { PF_USER_WORKER = 0x4000, PF_KTHREAD = 0x200000 };
    /* The name may hold spaces and parentheses of its own. */
    const char *name = text ? strchr(text, '(') : NULL;
    const char *rest = text ? strrchr(text, ')') : NULL;
    if (!name || !rest)
        return false;
    snprintf(status->name, sizeof status->name, "%.*s", (int)(rest - name - 1), name + 1);

    status->state = rest[strspn(rest, ") ")];

    const char *fields[FIELD_CPU + 1];
    for (int field = FIELD_STATE; field <= FIELD_CPU; field++) {
        rest = strchr(rest + 1, ' ');
        if (!rest)
            return false;
        fields[field] = rest;
    }
    status->start_ns = strtoull(fields[FIELD_START], NULL, 10) * tick_ns();
    status->resident_bytes = strtoull(fields[FIELD_RESIDENT], NULL, 10) * sysconf(_SC_PAGESIZE);
    status->major_faults = strtoull(fields[FIELD_MAJOR_FAULTS], NULL, 10);
    uint64_t flags = strtoull(fields[FIELD_FLAGS], NULL, 10);
    status->is_kernel_worker = flags & PF_USER_WORKER;
    status->is_kernel_thread = flags & PF_KTHREAD;
    status->cpu = strtoul(fields[FIELD_CPU], NULL, 10);
    return true;
}

bool process_read_status(uint32_t pid, struct process_status *status)
{
    SCOPED(scoped_free) char *text = file_text("/proc/%u/stat", pid);
    return parse_status(text, status);
}

bool process_read_thread_status(uint32_t pid, uint32_t thread_id, struct process_status *status)
{
    SCOPED(scoped_free) char *text = file_text("/proc/%u/task/%u/stat", pid, thread_id);
    return parse_status(text, status);
}

bool process_is_running(uint32_t pid, uint64_t start_ns)
{
    struct process_status status;
    return process_read_status(pid, &status) && status.start_ns == start_ns;
}

const char *process_file_value(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line && *line; line = strchrnul(line, '\n'), line += !!*line) {
        if (strncmp(line, name, length) != 0)
            continue;
        const char *colon = line + length + strspn(line + length, " \t");
        if (*colon == ':')
            return colon + 1 + strspn(colon + 1, " \t");
    }
    return NULL;
}

bool process_read_cpu_clock(uint32_t pid, uint64_t *cpu_ns)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return false;
    *cpu_ns = time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    return true;
}

uint32_t process_of_thread(uint32_t thread_id)
{
    SCOPED(scoped_free) char *text = file_text("/proc/%u/status", thread_id);
    const char *leader = process_file_value(text, "Tgid");
    return leader ? strtoul(leader, NULL, 10) : 0;
}

uint32_t *process_list_numbers(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    uint32_t *numbers = NULL;
    DIR *folder = opendir(path);
    if (!folder)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            arrput(numbers, strtoul(entry->d_name, NULL, 10));
    closedir(folder);
    return numbers;
}

bool process_read_command_line(uint32_t pid, uint8_t **buffer)
{
    SCOPED(scoped_free) char *path = text_format("/proc/%u/cmdline", pid);
    struct error error;
    return file_read(path, COMMAND_LINE_LIMIT, buffer, &error) && arrlen(*buffer) > 0;
}

bool process_thread_vcpu(uint32_t pid, uint32_t thread_id, uint32_t *vcpu)
{
    static const char prefix[] = "anon_inode:kvm-vcpu:";
    SCOPED(scoped_free) char *call = file_text("/proc/%u/task/%u/syscall", pid, thread_id);
    char *arguments;
    if (!call || strtol(call, &arguments, 10) != SYS_ioctl)
        return false;

    SCOPED(scoped_free)
    char *path = text_format("/proc/%u/fd/%lu", pid, strtoul(arguments, NULL, 16));
    char target[64] = "";
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strncmp(target, prefix, strlen(prefix)) != 0)
        return false;
    *vcpu = strtoul(target + strlen(prefix), NULL, 10);
    return true;
}

bool process_sees_kernel_pids(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == ROOT_PID_NAMESPACE;
}
