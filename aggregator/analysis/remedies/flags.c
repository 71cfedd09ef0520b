#include "aggregator/analysis/remedies/flags.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#define PASSTHROUGH_RISK                                                                           \
    "The guest must be stopped and started. With host-passthrough, a migration to a host with "    \
    "another CPU, microcode or QEMU is not always refused, and can hang or crash the guest. Use "  \
    "it "                                                                                          \
    "only where the hosts are alike, or the guest never migrates."
#define WINDOWS_RISK                                                                               \
    "The guest's hardware clock then keeps local time, which sets a Linux guest's clock wrong. "

#define XML(element) [PLATFORM_LIBVIRT] = {element, VIRSH_EDIT}
#define SPEC(field) [PLATFORM_KUBEVIRT] = {"domain." field, KUBECTL_EDIT}
#define HYPERV_XML(name) XML("<" name " state='on'/> in <hyperv>")
#define HYPERV_SPEC(name) SPEC("features.hyperv." name ": {}")
#define OSTYPE                                                                                     \
    [PLATFORM_PROXMOX] = {"the OS type of its Windows, such as win10 or win11",                    \
                          QM_SET "--ostype VERSION",                                               \
                          WINDOWS_RISK "It must be stopped and started."}
/* Proxmox lets a guest have only a few flags of its own. */
#define OWN_FLAG(name)                                                                             \
    [PLATFORM_PROXMOX] = {"+" name " beside the CPU type and flags that it has",                   \
                          QM_SET "--cpu 'TYPE,flags=FLAGS;+" name "'"}
/* Nova copies os_type when it makes a server, and does not read the stored property again. */
#define OS_TYPE                                                                                    \
    [PLATFORM_OPENSTACK] = {"os_type=windows on a snapshot of it, and a new server from that",     \
                            "openstack image set --property os_type=windows SNAPSHOT",             \
                            WINDOWS_RISK "A server that exists does not take the property up."}
/* libvirt has no name for these flags, and its models lack them. */
#define PASSTHROUGH                                                                                \
    [PLATFORM_LIBVIRT] = {"<cpu mode='host-passthrough'/> and no <pv-ipi state='off'/>",           \
                          VIRSH_EDIT, PASSTHROUGH_RISK},                                           \
    [PLATFORM_OPENSTACK] =                                                                         \
        {"cpu_mode = host-passthrough in nova.conf, which holds for all guests "                   \
         "of the host",                                                                            \
         NULL, PASSTHROUGH_RISK},                                                                  \
    [PLATFORM_KUBEVIRT] = {"domain.cpu.model: host-passthrough", KUBECTL_EDIT, PASSTHROUGH_RISK}

static const struct flag_kind {
    const char *name;
    const char *value; /* NULL for "on" */
    room_test *room;   /* besides that the guest lacks it, or NULL */
    struct way ways[PLATFORM_COUNT];
} flag_kinds[FLAG_COUNT] = {
    /* `kvm=off` hides all of KVM's features. */
    [FLAG_KVM] =
        {"kvm", .ways = {XML("<hidden state='off'/> in <kvm>"), SPEC("features.kvm.hidden: false"),
                         [PLATFORM_PROXMOX] = {"hidden=0 beside the CPU type and flags that it has",
                                               QM_SET "--cpu TYPE,hidden=0"},
                         [PLATFORM_OPENSTACK] = {"no hw:hide_hypervisor_id in its flavor and no "
                                                 "img_hide_hypervisor_id in its image"}}},
    [FLAG_KVMCLOCK] = {"kvmclock", .ways = {XML("<timer name='kvmclock' present='yes'/>"),
                                            SPEC("clock.timer.kvm: {}")}},
    [FLAG_PV_IPI] = {"kvm-pv-ipi", .ways = {PASSTHROUGH}},
    [FLAG_PV_TLB_FLUSH] = {"kvm-pv-tlb-flush", .ways = {PASSTHROUGH}},
    [FLAG_PV_UNHALT] = {"kvm-pv-unhalt",
                        .ways = {XML("<pvspinlock state='on'/>"), SPEC("features.pvspinlock: {}")}},
    [FLAG_X2APIC] = {"x2apic", .ways = {XML("<feature policy='require' name='x2apic'/>"),
                                        SPEC("cpu.features: [{name: x2apic}]"),
                                        [PLATFORM_OPENSTACK] =
                                            {"x2apic in nova.conf's cpu_model_extra_flags"}}},
    [FLAG_HV_TIME] = {"hv-time", .ways = {XML("<timer name='hypervclock' present='yes'/>"),
                                          SPEC("clock.timer.hyperv: {}"), OSTYPE, OS_TYPE}},
    [FLAG_HV_VPINDEX] = {"hv-vpindex",
                         .ways = {HYPERV_XML("vpindex"), HYPERV_SPEC("vpindex"), OSTYPE, OS_TYPE}},
    [FLAG_HV_SYNIC] = {"hv-synic",
                       .ways = {HYPERV_XML("synic"), HYPERV_SPEC("synic"), OSTYPE, OS_TYPE}},
    [FLAG_HV_STIMER] = {"hv-stimer",
                        .ways = {HYPERV_XML("stimer"), HYPERV_SPEC("synictimer"), OSTYPE}},
    [FLAG_HV_STIMER_DIRECT] = {"hv-stimer-direct", .room = room_with_stimer,
                               .ways = {XML("<direct state='on'/> in <stimer>"),
                                        HYPERV_SPEC("synictimer.direct")}},
    [FLAG_HV_IPI] = {"hv-ipi", .ways = {HYPERV_XML("ipi"), HYPERV_SPEC("ipi"), OSTYPE, OS_TYPE}},
    [FLAG_HV_TLBFLUSH] = {"hv-tlbflush", .ways = {HYPERV_XML("tlbflush"), HYPERV_SPEC("tlbflush"),
                                                  OWN_FLAG("hv-tlbflush"), OS_TYPE}},
    /* KubeVirt refuses fewer than 4096 retries. */
    [FLAG_HV_SPINLOCKS] = {"hv-spinlocks", "0x1fff",
                           .ways = {XML("<spinlocks state='on' retries='8191'/> in <hyperv>"),
                                    SPEC("features.hyperv.spinlocks: {spinlocks: 8191}"), OSTYPE,
                                    OS_TYPE}},
    [FLAG_HV_AVIC] = {"hv-avic", .ways = {HYPERV_XML("avic")}},
    /* It is here as what hv-evmcs needs, with which a guest does not start on AMD. */
    [FLAG_HV_VAPIC] = {"hv-vapic", .room = room_on_intel,
                       .ways = {HYPERV_XML("vapic"), HYPERV_SPEC("vapic"), OSTYPE}},
    [FLAG_HV_EVMCS] = {"hv-evmcs", .room = room_on_intel,
                       .ways = {HYPERV_XML("evmcs"), HYPERV_SPEC("evmcs"), OWN_FLAG("hv-evmcs")}},
};

/* Platforms that can pass on any flag, for those that they have no setting for. */
static const struct passage {
    const char *before;
    const char *between;
    const char *after;
    const char *command;
    bool is_signed; /* "+name", which takes no value */
} passages[PLATFORM_COUNT] = {
    [PLATFORM_QEMU] = {"-cpu MODEL,", ",", ""},
    [PLATFORM_PROXMOX] =
        {"a CPU model of your own in /etc/pve/virtual-guest/cpu-models.conf, with flags ", ";", "",
         QM_SET "--cpu custom-NAME", true},
    [PLATFORM_INCUS] = {"the whole -cpu of its command line in raw.qemu, with ", ",", " added",
                        INCUS_EDIT},
};

/* One setting may give several flags, and is told once. */
static void join_once(char **text, struct intern_table *told, const char *between,
                      const char *piece)
{
    uint32_t fresh = intern_table_size(told);
    if (piece && intern_table_add_text(told, piece) == fresh)
        text_join(text, between, "%s", piece);
}

static void add_way(struct flag_advice *advice, struct intern_table *told, const struct way *way,
                    const Wire__Row *guest)
{
    SCOPED(scoped_free) char *command = way->command ? platform_command(way->command, guest) : NULL;
    join_once(&advice->setting, told, "; ", way->setting);
    join_once(&advice->command, told, " && ", command);
    advice->risk = advice->risk ?: way->risk;
}

static void pass_on(char **list, const struct passage *passage, const struct flag_kind *kind)
{
    text_append(list, "%s", *list ? passage->between : passage->before);
    if (passage->is_signed)
        text_append(list, "+%s", kind->name);
    else
        text_append(list, "%s=%s", kind->name, kind->value ?: "on");
}

struct flag_advice flags_advise(const enum flag wanted[static MOST_FLAGS], const Wire__Row *guest)
{
    enum platform platform = platform_of(guest);
    const struct passage *passage = &passages[platform];
    struct flag_advice advice = {ROOM_NONE};
    SCOPED(intern_table_clear) struct intern_table told = {0};
    SCOPED(scoped_free) char *passed = NULL;
    SCOPED(scoped_free) char *beyond = NULL;
    for (size_t index = 0; index < MOST_FLAGS && wanted[index]; index++) {
        const struct flag_kind *kind = &flag_kinds[wanted[index]];
        enum room room = MIN(room_for_flag(guest, kind->name), room_by(kind->room, guest));
        if (room == ROOM_NONE)
            continue;
        if (kind->ways[platform].setting) {
            add_way(&advice, &told, &kind->ways[platform], guest);
        } else if (passage->before) {
            pass_on(&passed, passage, kind);
        } else {
            text_join(&beyond, " or ", "%s", kind->name);
            continue;
        }
        advice.room = MAX(advice.room, room);
    }
    if (passed) {
        text_append(&passed, "%s", passage->after);
        add_way(&advice, &told, &(struct way){passed, passage->command, NULL}, guest);
    }
    if (beyond)
        text_append(&advice.setting, ". It has no setting for %s", beyond);
    return advice;
}

void flag_advice_clear(struct flag_advice *advice)
{
    free(advice->setting);
    free(advice->command);
}
