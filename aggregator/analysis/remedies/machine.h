/* What a guest's virtual machine is, and what it runs on. */
#pragma once

#include <stdbool.h>

#include "proto/answer.pb-c.h"

/* Never NULL. */
const Wire__Setup *guest_setup(const Wire__Row *guest);
const Wire__Tuning *guest_tuning(const Wire__Row *guest);
/* How many; zero if it is not known to be pinned. */
double guest_pinned_cpus(const Wire__Row *guest);
bool guest_is_qemu(const Wire__Row *guest);
bool guest_is_microvm(const Wire__Row *guest);
/* False for other VMMs than QEMU, for perf.data, and with older agents. */
bool guest_has_known_machine(const Wire__Row *guest);
/* One that is known, and is not QEMU. */
bool guest_has_other_vmm(const Wire__Row *guest);
bool row_is_on_x86(const Wire__Row *row);
bool row_is_on_arm(const Wire__Row *row);
