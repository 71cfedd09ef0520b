#include "aggregator/cli/preset.h"

#include <strings.h>

#include "common/base/memory.h"
#include "common/base/text.h"

const struct suffering suffering_steal = {"Waiting for a CPU: ", EVENT_VMEXIT, "wait_share", 0.01};

#define REQUESTS "max_ns,p50_ns,count=REQUESTS,bytes,unmeasured?"

/* The first is the view of exits. */
static const struct preset presets[] = {
    {.view = "exits"},
    {"cpu", EVENT_THREAD, .figures = "cores=CORES,waiting_share,cpu_ns,time_ns,unmeasured?",
     .overview = "guest_cores?,waiting_share?,busy_cores?,cpu_pressure?,vcpus,wait_cores?,"
                 "poll_cores?,unmeasured?",
     .sort = "cpu_ns", .overview_sort = "cpu_cores", .metrics = "cores,waiting_share",
     .by = {"key"}},
    {"disk", EVENT_DISK, .figures = "rate=IOPS,byte_rate,mean_ns,p99_ns,in_flight," REQUESTS,
     .sort = "in_flight", .metrics = "rate,byte_rate,mean_ns,in_flight",
     .by = {"guest", "key", "class"},
     .suffering = {"Slowest disks: ", EVENT_DISK, "mean_ns", 10e6}},
    {NULL, EVENT_BLOCK,
     .figures =
         "rate=IOPS,byte_rate,queue_mean_ns,device_mean_ns,p99_ns,in_flight,mean_ns," REQUESTS,
     .sort = "in_flight", .metrics = "rate,byte_rate,queue_mean_ns,device_mean_ns",
     .by = {"host", "key", "class"}},
    {"net", EVENT_NET,
     .figures = "rate=PACKETS/S,byte_rate,drop_rate,drops,count=PACKETS,bytes,unmeasured?",
     .sort = "byte_rate", .metrics = "byte_rate,rate,drop_rate", .by = {"guest", "key", "class"},
     .suffering = {"Drops a second: ", EVENT_NET, "drop_rate", 0.1}},
    {"memory", EVENT_VMEXIT,
     .overview = "memory_available_bytes?,resident_bytes,swapped_bytes,memory_stall_cores,"
                 "memory_bytes,local_share?,huge_share?,balloon_bytes?,memory_pressure?,"
                 "major_faults?,remote_bytes?,huge_bytes?",
     .overview_sort = "resident_bytes",
     .suffering = {"Stalled on memory: ", EVENT_VMEXIT, "memory_stall_cores", 0.01}},
};

const struct preset *preset_of_event(enum event event)
{
    for (const struct preset *preset = presets; preset < presets + LENGTH(presets); preset++)
        if (preset->figures && preset->event == event)
            return preset;
    return NULL;
}

const struct preset *preset_next_view(const struct preset *preset, int direction)
{
    size_t place = preset ? preset - presets : 0;
    do
        place = (place + LENGTH(presets) + direction) % LENGTH(presets);
    while (!presets[place].view);
    return place ? &presets[place] : NULL;
}

bool preset_parse_view(const char *text, void *field, struct error *error)
{
    SCOPED(scoped_free) char *known = NULL;
    for (const struct preset *preset = presets; preset < presets + LENGTH(presets); preset++) {
        if (!preset->view)
            continue;
        *(const struct preset **)field = preset == presets ? NULL : preset;
        if (strcasecmp(text, preset->view) == 0)
            return true;
        text_join(&known, ", ", "%s", preset->view);
    }
    return FAIL_WRONG_CALL(error, "unknown view '%s'; choose from %s", text, known);
}
