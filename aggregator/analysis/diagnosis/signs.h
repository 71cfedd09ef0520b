/* The tests that tell one cause from another that has the same cost. */
#pragma once

#include "aggregator/analysis/diagnosis/rules.h"

key_test is_emulated_register;
key_test is_other_device_write;
key_test may_be_passed_through;
key_test is_on_arm;
key_test is_on_qemu_virt;
key_test is_no_halt;
key_test is_no_way_to_shut_down;

step_test waits_for_cpu;
step_test host_polls;
step_test halts_return_at_once;
step_test ticks_while_idle;
step_test sleeps_at_each_exit;
step_test repeats_one_access;
step_test looks_stuck;
step_test outruns_any_tick;
step_test uses_xapic;
step_test uses_gic;
step_test has_built_in_card;
step_test waits_for_host_task;
step_test wait_has_not_ended;
step_test was_paused;
step_test was_migrating;
step_test has_fewer_cpus_than_vcpus;
step_test uses_up_quota;

/* service_signs.c */
step_test is_held_before_device;
step_test has_no_other_cause;
step_test host_starves_network;
step_test is_not_paused;
step_test has_swapped_memory;
step_test fails_to_converge;
step_test lacks_disk_probes;
step_test lacks_block_probes;
step_test reaches_no_device;
step_test vhost_is_saturated;
step_test takes_no_packets;

/* Whether the events of a rule's own key may bring those of another with them. */
bool may_lead_to(const struct key *own, const struct key *side);

/* The part of a meter's cost that any guest has that does as much work. */
double ordinary_seconds(const struct meter *meter, int step);
