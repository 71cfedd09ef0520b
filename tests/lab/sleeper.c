// Linked into a guest, this gives its VMM a further thread that sleeps in known ways, one after
// another, once /tmp/go exists, and then ends the process. For each way it prints a name and how
// long it all took.
//   nap     1 nanosleep of 1.5 s
//   vfork   3 uninterruptible waits, each for a child that lives for 100 ms
//   read    4 direct reads of /dev/nullb0
//   brief   300 threads in turn, each of which ends after a select of 1 ms
// With SLEEPER_CROWD set, the brief threads all stay, asleep.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MS = 1000000, BLOCK_BYTES = 4096, STACK_BYTES = 1 << 18 };

static void nap(void)
{
    nanosleep(&(struct timespec){1, 500L * MS}, NULL);
}

static int live_briefly(void *nothing)
{
    (void)nothing;
    return usleep(100000);
}

static void await_child(void)
{
    static _Alignas(16) char stack[STACK_BYTES];
    waitpid(clone(live_briefly, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL), NULL, 0);
}

static void read_disk(void)
{
    static _Alignas(BLOCK_BYTES) char block[BLOCK_BYTES];
    int disk = open("/dev/nullb0", O_RDONLY | O_DIRECT);
    if (read(disk, block, sizeof block) != sizeof block)
        err(1, "/dev/nullb0");
    close(disk);
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

// If the emulator stalls, the time can be over before the thread has left its CPU.
static void *select_nothing(void *for_ever)
{
    for (long before = sleeps_so_far(); sleeps_so_far() == before;)
        select(0, NULL, NULL, NULL, for_ever ? NULL : &(struct timeval){0, 1000});
    return NULL;
}

static void run_brief_thread(void)
{
    char *crowd = getenv("SLEEPER_CROWD");
    pthread_t thread;
    pthread_create(&thread, NULL, select_nothing, crowd);
    if (!crowd)
        pthread_join(thread, NULL);
}

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL * MS + now.tv_nsec;
}

static void repeat(const char *name, int times, void (*way)(void))
{
    long long start_ns = now_ns();
    while (times--)
        way();
    printf("%s %lld\n", name, now_ns() - start_ns);
}

static void *sleep_in_turn(void *nothing)
{
    (void)nothing;
    while (access("/tmp/go", F_OK) != 0)
        poll(NULL, 0, 20);
    repeat("nap", 1, nap);
    repeat("vfork", 3, await_child);
    repeat("read", 4, read_disk);
    repeat("brief", 300, run_brief_thread);
    exit(0);
}

__attribute__((constructor)) static void start_sleeper(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_in_turn, NULL);
}
