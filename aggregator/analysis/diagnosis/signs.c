#include "aggregator/analysis/diagnosis/signs.h"

#include <math.h>
#include <string.h>

#include "aggregator/analysis/diagnosis/reading.h"
#include "aggregator/analysis/remedies/room.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

/* Emulated cards and controllers have their registers below 4 GiB. */
static bool may_be_emulated(const struct key *key)
{
    return row_is_on_x86(key->guest) && key_is_in_bar(key) && key->number <= UINT32_MAX;
}

/* The interrupt status, or one of a port's registers from its own interrupt status on. */
static bool is_ahci_register(const struct key *key)
{
    uint64_t at = key->number & 0xfff;
    return key->event == EVENT_MMIO &&
           (at == 0x8 || (at >= 0x100 && at < 0x400 && (at & 0x7f) >= 0x10 && (at & 0x7f) <= 0x38));
}

/* The status, or the interrupt's cause and mask. */
static bool is_e1000_register(const struct key *key)
{
    uint64_t at = key->number & 0x1ffff;
    return key->event == EVENT_MMIO && (at == 0x8 || (at >= 0xc0 && at <= 0xd8));
}

/* Older agents do not report it, and every platform turns it off. */
static bool may_have_built_in_card(const Wire__Row *guest)
{
    const Wire__Setup *setup = guest_setup(guest);
    return strcmp(setup->networks, "default") == 0 ||
           (guest_is_qemu(guest) && !*setup->networks && !*setup->machine &&
            (!*setup->platform || strcmp(setup->platform, "qemu") == 0));
}

/* Virtio is driven by writes, while emulated hardware has status registers to read. Many guests
 * have a SATA disk that they hardly use, so there the register must fit too. */
bool is_emulated_register(const struct key *key)
{
    const Wire__Row *guest = key->guest;
    const Wire__Setup *setup = guest_setup(guest);
    if (key->is_write || !may_be_emulated(key))
        return false;
    bool has_card = *setup->networks && room_for_virtio_network(guest) == ROOM_THERE;
    bool has_disk = room_for_virtio_disk(guest) == ROOM_THERE;
    bool has_sata = strstr(setup->disks, "ide") || strstr(setup->disks, "default");
    if ((has_disk && has_sata && is_ahci_register(key)) ||
        ((has_card || may_have_built_in_card(guest)) && is_e1000_register(key)))
        return true;
    if (key->event == EVENT_IOPORT)
        return has_card || has_disk;
    bool has_other_card =
        has_card && !strstr(setup->networks, "e1000") && !may_have_built_in_card(guest);
    return setup->passthrough == WIRE__SWITCH__OFF
               ? has_card || (has_disk && !has_sata)
               : setup->passthrough != WIRE__SWITCH__ON &&
                     (has_other_card || (has_disk && !has_sata));
}

bool is_other_device_write(const struct key *key)
{
    return key->is_write && may_be_emulated(key);
}

/* Accesses must be to one device. A BAR is aligned to its size: 256 ports at most, 4 KiB for AHCI
 * and 128 KiB for an e1000. */
bool may_lead_to(const struct key *own, const struct key *side)
{
    if (!key_is_access(side))
        return true;
    int bits = own->event == EVENT_IOPORT                         ? 8
               : is_e1000_register(own) && !is_ahci_register(own) ? 17
                                                                  : 12;
    return own->event == side->event && own->number >> bits == side->number >> bits;
}

/* On arm64, QEMU has PCI devices between the board's own and memory, and again above 256 GiB. */
bool may_be_passed_through(const struct key *key)
{
    uint64_t at = key->number;
    bool is_pci = row_is_on_arm(key->guest) ? (at >= 0x10000000 && at < 0x40000000) || at >> 38
                                            : at >= 0x40000000;
    return key_is_in_bar(key) && is_pci &&
           guest_setup(key->guest)->passthrough != WIRE__SWITCH__OFF &&
           strcmp(guest_setup(key->guest)->vmm, "firecracker") != 0;
}

bool is_on_arm(const struct key *key)
{
    return row_is_on_arm(key->guest);
}

bool is_on_qemu_virt(const struct key *key)
{
    return is_on_arm(key) && guest_is_qemu(key->guest);
}

bool is_no_halt(const struct key *key)
{
    return key->row_class != CLASS_HALT;
}

/* These machines may have no other way to reset or power off. */
bool is_no_way_to_shut_down(const struct key *key)
{
    return !guest_is_microvm(key->guest) &&
           strcmp(guest_setup(key->guest)->vmm, "firecracker") != 0;
}

bool waits_for_cpu(const struct look *look)
{
    const struct step_account *account = look->account;
    double waited = account->states[STATE_WAIT];
    return waited >= 0.05 * account->vcpu_seconds ||
           (waited > 0 && waited >= 0.1 * account->wanted);
}

/* It does not if it is told not to, or if the VMM handles halts. No wake-up that is worth polling
 * for comes within 3 us. */
bool host_polls(const struct look *look)
{
    const Wire__Host *host = look->guest->row->facts;
    const struct step_account *account = look->account;
    double halts = account->classes[CLASS_HALT].exits;
    return !(host->halt_polling_case && !host->halt_poll_ns) &&
           2 * account->halts_in_vmm <= halts && account->harms[HARM_HALTS] >= 3e-6 * halts;
}

bool halts_return_at_once(const struct look *look)
{
    const struct step_account *account = look->account;
    struct vcpu_account worst = accounts_vcpu(look->meter->accounts, HARM_HALTS, -1, look->step);
    if (worst.number < 0) {
        worst.harm = account->harms[HARM_HALTS];
        worst.idle = account->states[STATE_IDLE] - (account->vcpu_seconds - account->seconds);
    }
    return !host_polls(look) && worst.idle < worst.harm;
}

/* Linux ticks at up to 1,000 Hz, and an idle vCPU halts after each tick. */
bool ticks_while_idle(const struct look *look)
{
    const struct step_account *account = look->account;
    return account->has_ledger && account->running < 0.05 * account->vcpu_seconds &&
           look->reading->amount < 1200 * account->vcpu_seconds &&
           account->classes[CLASS_HALT].exits > 0.8 * look->reading->amount;
}

/* The kernel's penalty for a split lock is a sleep of 10 ms, and then a queue. */
bool sleeps_at_each_exit(const struct look *look)
{
    double exits = 0;
    array_each(taken, look->meter->keys)
        exits += key_count(taken->key, look->step);
    return exits >= look->reading->seconds && look->reading->cost_seconds >= 0.002 * exits;
}

static bool is_doorbell(const struct key *key)
{
    return key->device == DEVICE_VIRTIO && key->is_write;
}

/* The meter's key that makes up nine in ten of the guest's accesses, or NULL. */
static const struct key *only_access(const struct look *look)
{
    double accesses = 0;
    for (enum row_class row_class = 0; row_class < CLASS_COUNT; row_class++)
        accesses += look->account->classes[row_class].accesses;
    array_each(taken, look->meter->keys)
        if (key_is_access(taken->key) && key_count(taken->key, look->step) > 0.9 * accesses)
            return taken->key;
    return NULL;
}

/* A guest that does work between its accesses spends less of its time on them. One that rings a
 * doorbell hands work over, and a driver that polls, as DPDK's do, never halts. */
bool repeats_one_access(const struct look *look)
{
    const struct step_account *account = look->account;
    bool is_tight = look->reading->worst_cost_seconds >= 0.2 * look->reading->seconds ||
                    look->reading->cost_seconds >= 0.2 * account->running;
    bool shows_halts = guest_setup(look->guest->row)->cpu_pm != WIRE__SWITCH__ON;
    const struct key *key = only_access(look);
    return account->has_ledger && shows_halts && is_tight && key && !is_doorbell(key) &&
           account->classes[CLASS_HALT].exits < look->reading->amount / 1000;
}

/* A timer that has expired when it is set interrupts at once. */
bool looks_stuck(const struct look *look)
{
    const struct key *key = only_access(look);
    double interrupts = look->account->classes[CLASS_INTERRUPT].exits;
    return key && repeats_one_access(look) &&
           (key->device != DEVICE_TIMER || 2 * interrupts >= key_count(key, look->step));
}

/* Windows asks the RTC for at most 2,048 ticks a second, and each takes up to four accesses. */
bool outruns_any_tick(const struct look *look)
{
    return look->reading->amount > 10000 * look->reading->seconds;
}

bool uses_xapic(const struct look *look)
{
    double writes = 0;
    array_each(taken, look->meter->keys)
        if (taken->key->event == EVENT_MMIO && taken->key->device == DEVICE_IPI)
            writes += key_count(taken->key, look->step);
    return 2 * writes > look->reading->amount;
}

bool uses_gic(const struct look *look)
{
    return row_is_on_arm(look->guest->row);
}

bool has_built_in_card(const struct look *look)
{
    double reads = 0;
    array_each(taken, look->meter->keys)
        if (!taken->signal->is_side_cost && is_e1000_register(taken->key))
            reads += key_count(taken->key, look->step);
    return 2 * reads > look->reading->amount && may_have_built_in_card(look->guest->row);
}

bool waits_for_host_task(const struct look *look)
{
    double waited = 0;
    array_each(taken, look->meter->keys)
        if (taken->key->culprit == CULPRIT_HOST_TASK)
            waited += meter_cost_of(look->meter, taken->key, look->step);
    return 2 * waited > look->reading->cost_seconds;
}

bool wait_has_not_ended(const struct look *look)
{
    double blamed = 0;
    array_each(taken, look->meter->keys)
        blamed += meter_cost_of(look->meter, taken->key, look->step);
    return 2 * blamed < look->reading->cost_seconds;
}

bool was_paused(const struct look *look)
{
    return 2 * look->account->paused * look->account->vcpus >= look->reading->amount;
}

bool was_migrating(const struct look *look)
{
    const struct key *key = subject_key(look->guest, EVENT_LIFE, "migrating");
    return key && 2 * key_seconds(key, look->step) >= look->reading->seconds;
}

bool has_fewer_cpus_than_vcpus(const struct look *look)
{
    double cpus = guest_pinned_cpus(look->guest->row);
    return cpus > 0 && cpus < look->account->vcpus;
}

bool uses_up_quota(const struct look *look)
{
    double quota = guest_tuning(look->guest->row)->cpu_quota_millicores / 1000.0;
    double used = 0;
    array_each(key, look->guest->keys)
        if (key->event == EVENT_THREAD)
            used += fmax(row_figure(key->row, FIGURE_CPU_NS, look->step), 0) / NS_PER_SECOND;
    return quota > 0 && used >= 0.9 * quota * look->reading->seconds;
}

/* Ticks, interrupts and the like come with any work. */
static bool comes_with_work(const struct key *key)
{
    if (key_is_access(key))
        return key->device == DEVICE_TIMER || key->device == DEVICE_IPI ||
               key->device == DEVICE_EOI;
    return key->row_class == CLASS_INTERRUPT || key->row_class == CLASS_APIC ||
           key->row_class == CLASS_SPIN || key->row_class == CLASS_MEMORY_FAULT;
}

/* The part of a key's events that is no storm. Each access may bring two interrupts. */
static double part_at_usual_rate(const struct step_account *account, const struct key *key,
                                 int step)
{
    double usual = 5000 * account->vcpu_seconds;
    if (key->row_class == CLASS_INTERRUPT)
        usual += 2 * (account->classes[CLASS_MSR].exits + account->classes[CLASS_MMIO].exits +
                      account->classes[CLASS_PORT_IO].exits);
    return fmin(usual / key_count(key, step), 1);
}

/* Those that are ordinary may take 15% of a vCPU's running time, and 0.3 cores and 2% in all.
 * Virtio's may take 30%, and any others 0.1%. */
static double exits_that_are_ordinary(const struct meter *meter, int step)
{
    const struct accounts *accounts = meter->accounts;
    const struct step_account *account = account_at(accounts, step);
    const struct class_account *interrupts = &account->classes[CLASS_INTERRUPT];
    /* Accesses share their exits' cost by count, so a slow one raises that of the others. */
    double longest = fmax(10e-6, 4 * interrupts->cost / fmax(interrupts->exits, 1));
    double of_work = 0;
    double of_virtio = 0;
    array_each(taken, meter->keys) {
        const struct key *key = taken->key;
        double cost = meter_cost_of(meter, key, step);
        double capped = fmin(cost, longest * key_count(key, step));
        if (comes_with_work(key))
            of_work +=
                (key_is_access(key) ? capped : cost) * part_at_usual_rate(account, key, step);
        else if (key->device == DEVICE_VIRTIO)
            of_virtio += capped;
    }
    /* Without the `io` probes nothing says what these were. And on Intel, KVM rings virtio's
     * doorbell without tracing an access. */
    const struct class_account *msr = &account->classes[CLASS_MSR];
    const struct class_account *mmio = &account->classes[CLASS_MMIO];
    of_work += fmax(msr->exits - msr->accesses, 0) * fmin(msr->cost / msr->exits, longest);
    of_virtio += fmax(mmio->exits - mmio->accesses, 0) * fmin(mmio->cost / mmio->exits, longest);
    double most = fmin(accounts_exits_within(accounts, 0.15, step),
                       0.3 * account->seconds + 0.02 * account->running);
    return fmin(of_work, most) + fmin(of_virtio, accounts_exits_within(accounts, 0.3, step)) +
           0.001 * account->running;
}

/* A CPU takes up to 100 us to come out of a deep sleep. */
static double waits_that_are_ordinary(const struct meter *meter, int step)
{
    double seconds = 0;
    array_each(key, meter->accounts->subject->keys)
        if (key->culprit == CULPRIT_IDLE_CPU)
            seconds += fmin(meter_cost_of(meter, key, step), 100e-6 * key_count(key, step));
    return seconds;
}

double ordinary_seconds(const struct meter *meter, int step)
{
    if (meter->rule->harm == HARM_EXITS)
        return exits_that_are_ordinary(meter, step);
    return meter->rule->harm == HARM_WAIT ? waits_that_are_ordinary(meter, step) : 0;
}
