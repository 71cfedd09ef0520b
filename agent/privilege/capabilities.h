/* The calling thread's capabilities, as sets of bits. */
#pragma once

#include <linux/capability.h>
#include <stdint.h>

#include "common/base/error.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* Those that it may use. */
uint64_t capabilities_held(void);
/* Uses only these of them from now on, until the next call. */
bool capabilities_use(uint64_t used, struct error *error);
/* Gives up all others for good, also for any program that the thread might run. */
bool capabilities_keep(uint64_t kept, struct error *error);
/* "CAP_BPF, CAP_PERFMON", or "none". The caller frees it. */
char *capabilities_describe(uint64_t set);
