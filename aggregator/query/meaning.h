/* Names of well-known x86 ports, addresses and MSRs. */
#pragma once

#include "common/model/event.h"

/* The name for a key such as "0x608:PIN", or NULL. */
const char *meaning_of(enum event event, const char *key);
