/* What the host does for a guest beside running its vCPUs: its disks, network, memory, I/O threads
 * and migration. Their rules judge the worst disk, interface or role of threads in each step. */
#pragma once

#include "aggregator/analysis/diagnosis/reading.h"

/* The key is NULL if none has a real cost. A rule without signals reads the guest's own figures. */
struct reading services_read(const struct meter *meter, int step, const struct key **worst);
/* One key's figure in those of the steps in which it has a real cost, or zero. */
double services_figure_of(const struct meter *meter, const struct key *key, const int *steps);
/* As meter_may_fire(). */
bool services_may_fire(const struct meter *meter, const struct thresholds *thresholds, double part);
/* Whether the guest has the figure that a rule without signals reads. */
bool services_are_reported(const struct rule *rule, const Wire__Row *guest);

/* Of a disk, a device or an interface. */
double key_bytes(const struct key *key, int step);
/* The time that its threads waited for a CPU. */
double key_waited(const struct key *key, int step);
/* How long its event was watched. */
double key_watched(const struct accounts *accounts, const struct key *key, int step);

/* The sums of a guest's disks, or of its devices. */
struct traffic {
    double requests;
    double bytes;
    double seconds;
};

struct traffic traffic_of(const struct subject_guest *guest, enum event event, int step);
/* Whether the disk's requests reach the host's devices, and spend most of their time elsewhere. */
bool disk_is_held_back(const struct subject_guest *guest, const struct key *disk, int step);
