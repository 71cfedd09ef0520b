#include "aggregator/analysis/remedies/room.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/analysis/remedies/platform.h"
#include "common/base/memory.h"
#include "common/base/text.h"

static enum room room_if(bool condition)
{
    return condition ? ROOM_THERE : ROOM_NONE;
}

enum room room_by(room_test *test, const Wire__Row *row)
{
    return test ? test(row) : ROOM_THERE;
}

/* Whether a list with commas has an item, or with `prefix` one that begins so. */
static bool list_has(const char *list, const char *item, bool prefix)
{
    SCOPED(scoped_free) char *whole = text_format(",%s,", list);
    SCOPED(scoped_free) char *wanted = text_format(",%s%s", item, prefix ? "" : ",");
    return strstr(whole, wanted);
}

static bool list_has_other(const char *list, const char *others)
{
    SCOPED(text_free_all) char **items = text_split(list, ",");
    array_each(item, items)
        if (!list_has(others, *item, false))
            return true;
    return false;
}

static bool flag_is(const Wire__Row *guest, const char *flag, const char *value)
{
    SCOPED(scoped_free) char *item = text_format("%s=%s", flag, value);
    return list_has(guest_setup(guest)->vcpu_flags, item, !*value);
}

/* QEMU gives every model kvmclock and the x2APIC, the models host and max all of KVM's features,
 * and none of them Hyper-V's. */
static bool is_on_by_default(const Wire__Row *guest, const char *flag)
{
    const char *model = guest_setup(guest)->vcpu_model;
    if (strncmp(flag, "hv-", strlen("hv-")) == 0)
        return flag_is(guest, "hv-passthrough", "on");
    return strcmp(flag, "kvmclock") == 0 || strcmp(flag, "x2apic") == 0 ||
           strcmp(model, "host") == 0 || strcmp(model, "max") == 0;
}

enum room room_for_flag(const Wire__Row *guest, const char *flag)
{
    if (!row_is_on_x86(guest) || guest_has_other_vmm(guest))
        return ROOM_NONE;
    if (!*guest_setup(guest)->vcpu_model)
        return ROOM_UNKNOWN;
    /* That number of spins means "never tell the host". */
    if (flag_is(guest, flag, "off") || flag_is(guest, flag, "0xffffffff"))
        return ROOM_THERE;
    bool is_kvm_itself = strcmp(flag, "kvm") == 0;
    return room_if(!flag_is(guest, flag, "") && !is_kvm_itself && !is_on_by_default(guest, flag));
}

enum room room_in_linux(const Wire__Row *guest)
{
    if (platform_of(guest) == PLATFORM_INCUS)
        return ROOM_THERE;
    SCOPED(text_free_all) char **flags = text_split(guest_setup(guest)->vcpu_flags, ",");
    array_each(flag, flags)
        if (strncmp(*flag, "hv-", strlen("hv-")) == 0 && !strstr(*flag, "=off"))
            return ROOM_NONE;
    return ROOM_THERE;
}

enum room room_in_qemu(const Wire__Row *guest)
{
    return room_if(!guest_has_other_vmm(guest));
}

static bool has_hyperv(const Wire__Row *guest, const char *flag)
{
    return flag_is(guest, flag, "on") || flag_is(guest, "hv-passthrough", "on");
}

enum room room_with_hyperv_clock(const Wire__Row *guest)
{
    return room_if(has_hyperv(guest, "hv-time"));
}

enum room room_with_stimer(const Wire__Row *guest)
{
    return room_if(has_hyperv(guest, "hv-stimer"));
}

enum room room_to_remove_pmu(const Wire__Row *guest)
{
    return room_if(!flag_is(guest, "pmu", "off"));
}

enum room room_for_hyperv_avic(const Wire__Row *guest)
{
    return room_if(flag_is(guest, "hv-synic", "on") &&
                   strcmp(guest_tuning(guest)->apicv_inhibits, "none") != 0 &&
                   guest->facts->apic_virtualization == WIRE__SWITCH__ON);
}

enum room room_to_remove_hpet(const Wire__Row *guest)
{
    return room_if(!guest_has_other_vmm(guest) && guest_setup(guest)->hpet != WIRE__SWITCH__OFF);
}

enum room room_for_virtio_console(const Wire__Row *guest)
{
    const char *serials = guest_setup(guest)->serials;
    if (guest_has_other_vmm(guest) || list_has(serials, "virtio-console", false))
        return ROOM_NONE;
    return *serials ? ROOM_THERE : ROOM_UNKNOWN;
}

enum room room_for_virtio_disk(const Wire__Row *guest)
{
    const Wire__Setup *setup = guest_setup(guest);
    if (!*setup->disks && !*setup->networks)
        return room_in_domain(guest);
    return room_if(list_has_other(setup->disks, "virtio-blk,virtio-scsi,ide-cd,floppy"));
}

enum room room_for_virtio_network(const Wire__Row *guest)
{
    /* The card that arm64's machine has built in is virtio. */
    const char *virtio = row_is_on_x86(guest) ? "virtio-net" : "virtio-net,default";
    return room_if(list_has_other(guest_setup(guest)->networks, virtio));
}

enum room room_for_scsi_cd(const Wire__Row *guest)
{
    return room_if(list_has(guest_setup(guest)->disks, "ide-cd", false));
}

enum room room_in_domain(const Wire__Row *guest)
{
    return guest_has_other_vmm(guest) ? ROOM_NONE : ROOM_UNKNOWN;
}

enum room room_for_huge_pages(const Wire__Row *guest)
{
    return guest->has_huge_share ? room_if(guest->huge_share < 0.9) : ROOM_UNKNOWN;
}

enum room room_for_more_queues(const Wire__Row *guest)
{
    return guest->vcpus == 1 ? ROOM_NONE : room_in_domain(guest);
}

enum room room_to_stop_pit_replay(const Wire__Row *guest)
{
    return room_if(guest->facts->apic_virtualization == WIRE__SWITCH__ON &&
                   list_has(guest_tuning(guest)->apicv_inhibits, "pit", true));
}

enum room room_on_intel(const Wire__Row *row)
{
    return room_if(strcmp(row->facts->vendor, "intel") == 0);
}

enum room room_for_apicv(const Wire__Row *row)
{
    return row->facts->apic_virtualization == WIRE__SWITCH__OFF ? room_on_intel(row) : ROOM_NONE;
}

/* Family 19h is Zen 3 and Zen 4, in the ranges of the kernel's bsp_init_amd(). */
static bool is_zen4_or_later(const char *cpu_id)
{
    static const char vendor[] = "AuthenticAMD,";
    if (strncmp(cpu_id, vendor, strlen(vendor)) != 0)
        return false;
    char *rest;
    unsigned long family = strtoul(cpu_id + strlen(vendor), &rest, 10);
    unsigned long model = *rest ? strtoul(rest + 1, NULL, 10) : 0;
    return family > 0x19 || (family == 0x19 && ((model >= 0x10 && model <= 0x1f) || model >= 0x60));
}

/* Only where the kernel itself would turn it on. Zen 1 and 2 can miss wake-ups (erratum 1235), and
 * before Zen 4 and Linux 6.0 it leaves out the x2APIC. */
enum room room_for_avic(const Wire__Row *row)
{
    const Wire__Host *host = row->facts;
    return room_if(host->apic_virtualization == WIRE__SWITCH__OFF &&
                   is_zen4_or_later(host->cpu_id) && strverscmp(host->kernel, "6.0") >= 0);
}

enum room room_for_nested_paging(const Wire__Row *row)
{
    return room_if(row->facts->nested_paging == WIRE__SWITCH__OFF);
}

enum room room_to_stop_numa_balancing(const Wire__Row *row)
{
    return room_if(row->facts->numa_balancing == WIRE__SWITCH__ON);
}

enum room room_to_stop_ksm(const Wire__Row *row)
{
    return row->facts->ksm == WIRE__SWITCH__ON ? room_in_domain(row) : ROOM_NONE;
}

enum room room_to_stop_nx_huge_pages(const Wire__Row *row)
{
    return room_if(row->facts->nx_huge_pages == WIRE__SWITCH__ON);
}

enum room room_to_poll_less(const Wire__Row *row)
{
    return room_if(row->facts->halt_polling_case == WIRE__HOST__HALT_POLLING__NOT_SET ||
                   row->facts->halt_poll_ns > 0);
}
