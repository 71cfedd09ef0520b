#include "common/service/supervisor.h"

#include <systemd/sd-daemon.h>

enum { SIGNS_IN_PERIOD = 4 };

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

void supervisor_ready(struct supervisor *supervisor, uv_loop_t *loop)
{
    supervisor->is_ready = true;
    uv_timer_init(loop, &supervisor->watchdog);
    uint64_t period_us;
    if (sd_watchdog_enabled(false, &period_us) > 0)
        uv_timer_start(&supervisor->watchdog, on_watchdog, 0,
                       period_us / 1000 / SIGNS_IN_PERIOD + 1);
    sd_notify(false, "READY=1");
}

void supervisor_stopping(struct supervisor *supervisor)
{
    if (!supervisor->is_ready)
        return;
    supervisor->is_ready = false;
    sd_notify(false, "STOPPING=1");
    uv_close((uv_handle_t *)&supervisor->watchdog, NULL);
}
