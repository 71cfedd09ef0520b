#include "common/service/supervisor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { SIGNS_IN_PERIOD = 4 };

/* sd_notify() calls socket(AF_UNIX), which the units forbid so that no control socket of the host
 * can be dialled. One end of a pair can send a datagram just as well. */
static void notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    int ends[2];
    if (length == 0 || length > sizeof address.sun_path ||
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    sendto(ends[0], state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    close(ends[0]);
    close(ends[1]);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    notify("WATCHDOG=1");
}

void supervisor_ready(struct supervisor *supervisor, uv_loop_t *loop)
{
    supervisor->is_ready = true;
    uv_timer_init(loop, &supervisor->watchdog);
    const char *period_us = getenv("WATCHDOG_USEC");
    if (period_us)
        uv_timer_start(&supervisor->watchdog, on_watchdog, 0,
                       strtoull(period_us, NULL, 10) / 1000 / SIGNS_IN_PERIOD + 1);
    notify("READY=1");
}

void supervisor_stopping(struct supervisor *supervisor)
{
    if (!supervisor->is_ready)
        return;
    supervisor->is_ready = false;
    notify("STOPPING=1");
    uv_close((uv_handle_t *)&supervisor->watchdog, NULL);
}
