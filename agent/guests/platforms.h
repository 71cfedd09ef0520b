/* The platforms that start guests, and where each keeps a guest's identity. */
#pragma once

#include "agent/guests/arguments.h"
#include "agent/guests/identity.h"

/* Takes an identity that has its VMM and QEMU's name and UUID, and adds what its platform knows.
 * Returns the platform's name, or "". */
const char *platforms_identify(struct identity *identity, const struct arguments *arguments,
                               const struct evidence *evidence);
