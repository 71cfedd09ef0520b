/* The settings of kernel capture, the same for the service and for `record`. */
#pragma once

#include <stdint.h>

#include "common/base/options.h"

#define PERF_BUDGET_UNLIMITED UINT32_MAX

struct capture_settings {
    const char *method; /* "auto", or a name or the beginning of names in capture.c's table */
    uint32_t probes;
    uint64_t interval_ns;
    uint32_t max_vcpus;
    uint32_t perf_budget_percent; /* of one CPU */
    const char **labels;          /* NAME=VALUE; a growable array */
    bool verbose;
};

extern const struct option_row capture_options[];

struct capture_settings capture_settings_default(void);
void capture_settings_clear(struct capture_settings *settings);
