/* Where an identity is kept. */
#pragma once

#include "common/base/options.h"

struct identity_files {
    const char *path;
    const char *key;         /* or NULL */
    const char *authorities; /* or NULL */
};

/* The rows of an option table for the last two, given the offset of the struct. */
#define IDENTITY_FILE_OPTIONS(at, key_variable, authorities_variable)                              \
    {"identity-key",                                                                               \
     "FILE",                                                                                       \
     "the key, if it is not in the identity's file",                                               \
     option_text,                                                                                  \
     .offset = (at) + offsetof(struct identity_files, key),                                        \
     .environment = (key_variable)},                                                               \
    {                                                                                              \
        "identity-ca", "FILE", "the CAs to trust, if they are not in the identity's file",         \
            option_text, .offset = (at) + offsetof(struct identity_files, authorities),            \
                         .environment = (authorities_variable)                                     \
    }
