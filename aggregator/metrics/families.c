#include "aggregator/metrics/families.h"

#define WORDS(count, ...)                                                                          \
    count, .words = (const char *const[count])                                                     \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

static const struct dimension by_class = {"class", CLASS_COUNT, .word = row_class_name};
static const struct dimension by_state = {"state", STATE_COUNT, .words = state_names};
static const struct dimension by_arrival = {"arrival",
                                            WORDS(ARRIVAL_COUNT, "live", "late", "repeated")};
static const struct dimension by_interval_loss = {
    "reason", WORDS(INTERVAL_LOSSES, "spool-dropped", "rejected")};
static const struct dimension by_event_loss = {"reason",
                                               WORDS(EVENT_LOSSES, "lost-events", "table-full")};
static const struct dimension by_refusal = {"stage", WORDS(REFUSALS, "handshake", "session")};
static const struct dimension by_role = {"role", THREAD_ROLES, .words = thread_role_names};
static const struct dimension by_request = {"class", REQUEST_CLASSES, .word = row_class_name,
                                            .first = CLASS_READ};
static const struct dimension by_direction = {"class", DIRECTIONS, .word = row_class_name,
                                              .first = CLASS_RECEIVE};
static const struct dimension by_event = {"event", DETAIL_EVENTS, .word = detail_event_name};
static const struct dimension by_life = {"event", LIFE_KINDS, .words = life_names};
static const struct dimension by_life_state = {"state", LIFE_STATES, .word = life_state_name};

#define AGGREGATOR(field) OF_AGGREGATOR, .offset = offsetof(struct aggregator_figures, field)
#define HOST(field) OF_HOST, .offset = offsetof(struct host_figures, field)
#define GUEST(field) OF_GUEST, .offset = offsetof(struct guest_figures, usage.field)
#define FINDING(scope, field) scope, .offset = offsetof(struct finding_figures, field)
/* Two families: of a host, for all its guests, and of a guest. */
#define SERVICE(host_name, guest_name, help, field, dimension)                                     \
    {"kvmfleet_host_" host_name, help, HOST(services.field), dimension},                           \
    {                                                                                              \
        "kvmfleet_guest_" guest_name, help, OF_GUEST,                                              \
            offsetof(struct guest_figures, services.field), dimension                              \
    }
#define COUNTER(name, help, field, dimension) SERVICE(name, name, help, field, dimension)
#define GAUGE(name, help, kind) SERVICE("guest_" name, name, help, gauges[kind], NULL)

const struct family families[] = {
    {"kvmfleet_host_info", "A host's facts and labels.", .scope = OF_HOST},
    {"kvmfleet_host_exits_total", "VM exits.", HOST(usage.exits), &by_class},
    {"kvmfleet_host_exit_handling_seconds_total",
     "Time from exits to the next entries, halts aside.", HOST(usage.handling), &by_class},
    {"kvmfleet_host_exit_cpu_seconds_total", "CPU time spent on exits, halts aside.",
     HOST(usage.exit_cpu), &by_class},
    {"kvmfleet_host_vcpu_seconds_total", "Wall time of vCPUs, by where it went.",
     HOST(usage.states), &by_state},
    {"kvmfleet_host_exits_measured_seconds_total", "Time that the counters of exits cover.",
     HOST(measured_seconds[PART_EXITS])},
    {"kvmfleet_host_exit_handling_measured_seconds_total",
     "Time that the counters of handling time cover.", HOST(measured_seconds[PART_HANDLING])},
    {"kvmfleet_host_exit_cpu_measured_seconds_total",
     "Time that the counters of CPU time on exits cover.", HOST(measured_seconds[PART_EXIT_CPU])},
    {"kvmfleet_host_vcpu_measured_seconds_total", "Time that the counters of vCPU time cover.",
     HOST(measured_seconds[PART_LEDGER])},
    {"kvmfleet_host_guests", "Guests in the latest interval.", HOST(guests)},
    {"kvmfleet_host_vcpus", "vCPUs in the latest interval.", HOST(usage.vcpus)},

    {"kvmfleet_guest_info", "A guest's UUID and labels.", .scope = OF_GUEST},
    {"kvmfleet_guest_exits_total", "VM exits.", GUEST(exits), &by_class},
    {"kvmfleet_guest_exit_handling_seconds_total",
     "Time from exits to the next entries, halts aside.", GUEST(handling), &by_class},
    {"kvmfleet_guest_exit_cpu_seconds_total", "CPU time spent on exits, halts aside.",
     GUEST(exit_cpu), &by_class},
    {"kvmfleet_guest_vcpu_seconds_total", "Wall time of vCPUs, by where it went.", GUEST(states),
     &by_state},
    {"kvmfleet_guest_vcpus", "vCPUs in the latest interval.", GUEST(vcpus)},

    COUNTER("thread_cpu_seconds_total", "Time of guests' threads on a CPU.", threads.cpu_seconds,
            &by_role),
    COUNTER("thread_wait_seconds_total", "Time that guests' threads waited for a CPU.",
            threads.wait_seconds, &by_role),
    COUNTER("disk_requests_total", "Requests to guests' disks.", disk.requests, &by_request),
    COUNTER("disk_request_seconds_total", "Time of those requests, also while they hang.",
            disk.seconds, &by_request),
    COUNTER("disk_bytes_total", "Bytes of those requests.", disk.bytes, &by_request),
    COUNTER("block_requests_total", "Guests' requests to the host's devices.", block.requests,
            &by_request),
    COUNTER("block_request_seconds_total", "Time of those requests, also while they hang.",
            block.seconds, &by_request),
    COUNTER("block_queue_seconds_total", "Time of those that ended in the host's queue.",
            block.queue_seconds, &by_request),
    COUNTER("block_bytes_total", "Bytes of those requests.", block.bytes, &by_request),
    COUNTER("net_packets_total", "Packets, in the guest's directions.", net.packets, &by_direction),
    COUNTER("net_bytes_total", "Bytes of those packets.", net.bytes, &by_direction),
    COUNTER("net_drops_total", "Packets that the host dropped.", net.drops, &by_direction),
    {"kvmfleet_host_event_measured_seconds_total", "Time that the counters of an event cover.",
     HOST(services.measured_seconds), &by_event},
    {"kvmfleet_host_life_events_total", "Guests' starts, pauses, migrations and ends.",
     HOST(services.life.events), &by_life},
    COUNTER("life_seconds_total", "Time for which guests were paused or migrating.", life.seconds,
            &by_life_state),
    GAUGE("cpu_seconds_total", "CPU time of all of guests' threads.", GAUGE_GUEST_CPU_NS),
    GAUGE("memory_stall_seconds_total", "Time that guests lost to swap-in and reclaim.",
          GAUGE_MEMORY_STALL_NS),
    GAUGE("resident_bytes", "Guests' resident memory.", GAUGE_RESIDENT_BYTES),
    GAUGE("swapped_bytes", "Guests' memory in the host's swap.", GAUGE_SWAPPED_BYTES),
    GAUGE("remote_bytes", "Guests' memory on other NUMA nodes than their vCPUs.",
          GAUGE_REMOTE_BYTES),
    GAUGE("huge_page_bytes", "Guests' memory in huge pages.", GAUGE_HUGE_BYTES),
    GAUGE("balloon_bytes", "Memory that guests' balloons have taken.", GAUGE_BALLOON_BYTES),

    {"kvmfleet_host_findings", "Guests that a rule fires on, or 1 for a rule about hosts.",
     FINDING(OF_HOST_FINDING, subjects)},
    {"kvmfleet_host_finding_cpu_cores", "CPU seconds a second that the findings cost.",
     FINDING(OF_HOST_FINDING, cpu_cores)},
    {"kvmfleet_host_finding_lost_vcpus", "Seconds a second that vCPUs lose to the findings.",
     FINDING(OF_HOST_FINDING, lost_vcpus)},
    {"kvmfleet_guest_findings", "1 for each rule that fires on the guest.",
     FINDING(OF_GUEST_FINDING, subjects)},
    {"kvmfleet_guest_finding_cpu_cores", "CPU seconds a second that the finding costs.",
     FINDING(OF_GUEST_FINDING, cpu_cores)},
    {"kvmfleet_guest_finding_lost_vcpus", "Seconds a second that vCPUs lose to the finding.",
     FINDING(OF_GUEST_FINDING, lost_vcpus)},
    {"kvmfleet_explain_coverage_ratio", "Share of the fleet's window in which a rule was checked.",
     .scope = OF_RULE},
    {"kvmfleet_explain_last_success_timestamp_seconds", "When the rules last ran; 0 if never.",
     AGGREGATOR(diagnosis_run.succeeded_seconds)},
    {"kvmfleet_explain_last_duration_seconds", "How long the last run of the rules took.",
     AGGREGATOR(diagnosis_run.duration_seconds)},
    {"kvmfleet_explain_failures_total", "Runs of the rules that failed.",
     AGGREGATOR(diagnosis_run.failures)},

    {"kvmfleet_host_connected", "Whether the host's agent is connected.", HOST(agent.connected)},
    {"kvmfleet_host_cloned", "Whether a second machine tries to use the host's identity.",
     HOST(agent.cloned)},
    {"kvmfleet_host_reporting", "Whether the host's intervals arrive in time.", HOST(reporting)},
    {"kvmfleet_host_lag_seconds", "Age of the end of the host's newest interval.",
     HOST(lag_seconds)},
    {"kvmfleet_host_clock_offset_seconds", "How far the host's clock is ahead of the aggregator's.",
     HOST(agent.clock_offset_seconds)},
    {"kvmfleet_host_spool_intervals", "Intervals in the agent's spool that await delivery.",
     HOST(agent.spool_intervals)},
    {"kvmfleet_host_spool_size_bytes", "Size of the agent's spool.", HOST(agent.spool_bytes)},
    {"kvmfleet_host_certificate_expiration_timestamp_seconds",
     "When the agent's certificate expires.", HOST(agent.certificate_expiry_seconds)},
    {"kvmfleet_host_received_intervals_total", "Intervals received. Only live ones count as work.",
     HOST(delivery.intervals), &by_arrival},
    {"kvmfleet_host_lost_intervals_total", "Intervals that were declared lost.",
     HOST(delivery.lost_intervals), &by_interval_loss},
    {"kvmfleet_host_last_loss_age_seconds", "Time since intervals were last declared lost.",
     HOST(loss_age_seconds), &by_interval_loss},
    {"kvmfleet_host_lost_events_total", "Events that capture missed.", HOST(delivery.lost_events),
     &by_event_loss},
    {"kvmfleet_host_capture_throttled_seconds_total",
     "Time for which capture paused to keep its CPU budget.", HOST(delivery.throttled_seconds)},

    {"kvmfleet_aggregator_build_info", "The aggregator's version.", .scope = OF_AGGREGATOR},
    {"kvmfleet_aggregator_healthy", "Whether /healthz answers 200.", AGGREGATOR(healthy)},
    {"kvmfleet_aggregator_commits_total", "Attempts to commit to the archive.",
     AGGREGATOR(commits)},
    {"kvmfleet_aggregator_commit_failures_total", "Attempts to commit that failed.",
     AGGREGATOR(commit_failures)},
    {"kvmfleet_aggregator_commit_seconds_total", "Time spent on attempts to commit.",
     AGGREGATOR(commit_seconds)},
    {"kvmfleet_aggregator_commit_delay_seconds",
     "How long data has waited with no commit succeeding.", AGGREGATOR(commit_delay_seconds)},
    {"kvmfleet_aggregator_queued_bytes", "Data that waits for a commit.", AGGREGATOR(queued_bytes)},
    {"kvmfleet_aggregator_upkeep_failures_total",
     "Attempts to roll up or trim the archive that failed.", AGGREGATOR(upkeep_failures)},
    {"kvmfleet_aggregator_archive_size_bytes", "Size of the files in the archive's folder.",
     AGGREGATOR(archive_bytes)},
    {"kvmfleet_aggregator_archive_available_bytes", "Room left on the archive's file system.",
     AGGREGATOR(available_bytes)},
    {"kvmfleet_aggregator_archive_reserve_bytes", "Room that the archive keeps free there.",
     AGGREGATOR(reserve_bytes)},
    {"kvmfleet_aggregator_archive_short_of_space",
     "Whether seconds and minutes are dropped early to keep that room.",
     AGGREGATOR(short_of_space)},
    {"kvmfleet_aggregator_refused_connections_total", "Connections that were refused.",
     AGGREGATOR(refusals), &by_refusal},
    {"kvmfleet_aggregator_certificate_expiration_timestamp_seconds",
     "When the aggregator's certificate expires.", AGGREGATOR(certificate_expiry_seconds)},
    {"process_start_time_seconds", "When the process started, since the Unix epoch.",
     AGGREGATOR(start_seconds)},
    {"process_cpu_seconds_total", "User and system CPU time.", AGGREGATOR(cpu_seconds)},
    {"process_resident_memory_bytes", "Resident memory.", AGGREGATOR(resident_bytes)},
    {0},
};
