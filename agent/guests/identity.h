/* Works out who a guest is from its VMM's command line, which is untrusted. It does no I/O. */
#pragma once

#include "common/base/memory.h"

/* The strings are allocated. What the command line does not tell is NULL or zero. */
struct identity {
    char *name;
    char *uuid; /* in lower case, with dashes */
    uint64_t memory_bytes;
};

/* Each argument ends with a zero byte. A last one that does not was cut short, and is ignored. */
void identity_parse(struct identity *identity, struct bytes command_line);
void identity_clear(struct identity *identity);
