/* Labels of hosts and guests. Every returned text is borrowed from an argument or is constant. */
#pragma once

#include "proto/interval.pb-c.h"

/* The facts that serve as labels, such as "kernel"; NULL past the last. */
const char *label_automatic(size_t index);

/* Strips the "label:" that tells a label from a column of the same name. */
const char *label_name(const char *typed);
/* These return the value, or NULL. */
const char *label_find(Wire__Label *const *labels, size_t count, const char *name);
/* The host's label wins, since a tenant may choose the guest's. `guest` may be NULL. */
const char *label_value(const Wire__Host *host, const Wire__Guest *guest, const char *name);

/* The name that a host goes by. */
const char *host_name(const Wire__Host *host);
