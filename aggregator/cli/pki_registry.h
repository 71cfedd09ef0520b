/* The actions of `kvmfleet pki` that ask an aggregator. `usage` opens the help. */
#pragma once

#include "common/base/error.h"

typedef bool pki_action(const char *usage, int argc, char **argv, struct error *error);

pki_action pki_token;
pki_action pki_revoke;
pki_action pki_admit;
pki_action pki_list;
