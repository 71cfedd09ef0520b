/* Tells systemd how a service is doing. Without systemd these calls do nothing. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct supervisor {
    uv_timer_t watchdog;
    bool is_ready;
};

/* From now on the watchdog hears from the service for as long as its loop turns. */
void supervisor_ready(struct supervisor *supervisor, uv_loop_t *loop);
/* Also for one that never was ready. Run the loop once more before the supervisor goes. */
void supervisor_stopping(struct supervisor *supervisor);
