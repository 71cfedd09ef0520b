/* Whether a host or guest has room for a change: it can be made there, and is not made yet. Each
 * function takes a row with facts. */
#pragma once

#include "aggregator/analysis/remedies/machine.h"

enum room { ROOM_NONE, ROOM_UNKNOWN, ROOM_THERE };

typedef enum room room_test(const Wire__Row *row);

/* Without a test there always is. */
enum room room_by(room_test *test, const Wire__Row *row);

/* For a QEMU CPU flag to be turned on. */
enum room room_for_flag(const Wire__Row *guest, const char *flag);

/* A guest with any Hyper-V flag is taken for Windows, but under Incus, which gives them to all. */
room_test room_in_linux;
room_test room_in_qemu;
room_test room_with_hyperv_clock;
room_test room_with_stimer;
room_test room_for_hyperv_avic;
room_test room_to_remove_pmu;
room_test room_to_remove_hpet;
room_test room_for_virtio_console;
room_test room_for_virtio_disk;
room_test room_for_virtio_network;
room_test room_for_scsi_cd;
/* For a setting of QEMU or libvirt that kvmfleet does not see. */
room_test room_in_domain;
room_test room_for_huge_pages;
room_test room_for_more_queues;
room_test room_to_stop_pit_replay;

room_test room_on_intel;
room_test room_for_apicv;
room_test room_for_avic;
room_test room_for_nested_paging;
room_test room_to_stop_numa_balancing;
room_test room_to_stop_ksm;
room_test room_to_stop_nx_huge_pages;
room_test room_to_poll_less;
