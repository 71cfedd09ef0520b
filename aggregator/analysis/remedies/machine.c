#include "aggregator/analysis/remedies/machine.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const Wire__Setup *guest_setup(const Wire__Row *guest)
{
    static const Wire__Setup unknown = WIRE__SETUP__INIT;
    return guest->setup ?: &unknown;
}

const Wire__Tuning *guest_tuning(const Wire__Row *guest)
{
    static const Wire__Tuning unknown = WIRE__TUNING__INIT;
    return guest->tuning ?: &unknown;
}

double guest_pinned_cpus(const Wire__Row *guest)
{
    double count = 0;
    char *rest = guest_tuning(guest)->pinned_cpus;
    while (isdigit((unsigned char)*rest)) {
        double first = (double)strtoul(rest, &rest, 10);
        count += *rest == '-' ? (double)strtoul(rest + 1, &rest, 10) - first + 1 : 1;
        rest += *rest == ',';
    }
    return *rest ? 0 : count;
}

bool guest_is_qemu(const Wire__Row *guest)
{
    return strcmp(guest_setup(guest)->vmm, "qemu") == 0;
}

bool guest_is_microvm(const Wire__Row *guest)
{
    return strcmp(guest_setup(guest)->machine, "microvm") == 0;
}

/* An agent that knows of passthrough has seen the whole command line, so no type is the default. */
bool guest_has_known_machine(const Wire__Row *guest)
{
    return *guest_setup(guest)->machine || guest_setup(guest)->passthrough;
}

bool guest_has_other_vmm(const Wire__Row *guest)
{
    return *guest_setup(guest)->vmm && !guest_is_qemu(guest);
}

bool row_is_on_x86(const Wire__Row *row)
{
    return strcmp(row->facts->architecture, "x86_64") == 0;
}

bool row_is_on_arm(const Wire__Row *row)
{
    return strcmp(row->facts->architecture, "aarch64") == 0;
}
