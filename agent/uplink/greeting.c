#include "agent/uplink/greeting.h"

#include <sys/param.h>

#include "common/base/clock.h"
#include "common/net/call.h"

bool greeting_exchange(const struct identity *identity, const struct address *server,
                       struct greeting *greeting, struct error *error)
{
    SCOPED(call_clear)
    struct call call = {identity, server, PURPOSE_GREETING,
                        .reply_kind = WIRE__RECORD__KIND_WELCOME};
    int64_t called_ns = clock_wall_ns();
    if (!call_make(&call, NULL, error))
        return false;
    const Wire__Welcome *welcome = call.reply->welcome;
    int64_t welcomed_ns = MAX(welcome->time_ns, 0);
    greeting->clock_offset_ns = MIN(MAX(welcomed_ns, called_ns), call.replied_ns) - welcomed_ns;
    snprintf(greeting->version, sizeof greeting->version, "%s", welcome->version);
    const Wire__Attendance *attendance = welcome->attendance;
    greeting->tells_attendance = attendance;
    greeting->is_connected = attendance && attendance->is_connected;
    snprintf(greeting->clone_address, sizeof greeting->clone_address, "%s",
             attendance ? attendance->clone_address : "");
    return true;
}
