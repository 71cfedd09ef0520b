#include "common/samples/window.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "common/base/memory.h"

static const uint8_t *_Atomic windows[64];
static struct sigaction former_action;

/* The faulting instruction runs again. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    (void)context;
    for (size_t index = 0; index < LENGTH(windows); index++) {
        void *window = (void *)windows[index];
        if (window && (uintptr_t)fault->si_addr - (uintptr_t)window < WINDOW_BYTES &&
            mmap(window, WINDOW_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
                window)
            return;
    }
    sigaction(number, &former_action, NULL);
    raise(number);
}

static void catch_bus_errors(void)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &former_action);
}

static bool relist(const uint8_t *from, const uint8_t *to)
{
    for (size_t index = 0; index < LENGTH(windows); index++)
        if (atomic_compare_exchange_strong(&windows[index], &(const uint8_t *){from}, to))
            return true;
    return false;
}

bool window_move(const uint8_t **window, int descriptor, off_t offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_bus_errors);
    void *mapping = mmap((void *)*window, WINDOW_BYTES, PROT_READ,
                         MAP_PRIVATE | (*window ? MAP_FIXED : 0), descriptor, offset);
    if (mapping == MAP_FAILED)
        return false;
    if (*window || relist(NULL, mapping))
        *window = mapping;
    else
        munmap(mapping, WINDOW_BYTES);
    return *window;
}

void window_close(const uint8_t **window)
{
    if (*window && relist(*window, NULL))
        munmap((void *)*window, WINDOW_BYTES);
    *window = NULL;
}
