/* Two processes that wake each other through pipes. On one CPU, each loop is one wake-up and one
 * context switch. Prints what `guest` prints. */
#include <err.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { LOOPS = 200000 };

static void pass(int from, int to)
{
    char token;
    for (int round = 0; round < LOOPS / 2; round++)
        if (read(from, &token, 1) != 1 || write(to, &token, 1) != 1)
            err(1, "pipe");
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    int there[2];
    int back[2];
    if (pipe(there) != 0 || pipe(back) != 0 || write(back[1], "", 1) != 1)
        err(1, "pipe");
    if (fork() == 0) {
        pass(there[0], back[1]);
        return 0;
    }
    double start_ns = now_ns();
    pass(back[0], there[1]);
    printf("%.0f ns/loop\n", (now_ns() - start_ns) / LOOPS);
    return 0;
}
