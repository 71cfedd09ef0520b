#include "agent/guests/setup.h"

#include <ctype.h>
#include <string.h>

#include "common/base/intern_table.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { MOST_VCPUS = 1 << 16 };
#define MOST_MEMORY_BYTES (UINT64_C(1) << 56)

/* These two take the text, which may be NULL, and give zero for a bad one. */
static uint32_t take_count(char *taken)
{
    SCOPED(scoped_free) char *text = taken;
    uint64_t count;
    struct error error;
    return text && quantity_parse_number(text, MOST_VCPUS, &count, &error) ? count : 0;
}

static uint64_t take_size(char *taken, const char *default_unit)
{
    SCOPED(scoped_free) char *text = taken;
    if (!text || !*text)
        return 0;
    if (isdigit((unsigned char)text[strlen(text) - 1]))
        text_append(&text, "%s", default_unit);
    uint64_t bytes;
    struct error error;
    return quantity_parse_size(text, &bytes, &error) && bytes <= MOST_MEMORY_BYTES ? bytes : 0;
}

static Wire__Switch switch_of(const struct arguments *arguments, const char *flag, const char *key)
{
    SCOPED(scoped_free) char *text = arguments_property(arguments, flag, key);
    return setup_switch(text);
}

static char *main_value(const struct arguments *arguments, const char *flag, const char *key)
{
    const char *list = arguments_value(arguments, flag);
    return list ? list_main_value(list, key) : NULL;
}

static uint32_t qemu_boot_vcpus(const struct arguments *arguments)
{
    static const char *const levels[] = {"drawers",  "books",   "sockets", "dies",
                                         "clusters", "modules", "cores",   "threads"};
    uint64_t count = take_count(main_value(arguments, "smp", "cpus"));
    if (!count)
        count = take_count(arguments_property(arguments, "smp", "maxcpus"));
    if (count)
        return count;
    for (size_t index = 0; index < LENGTH(levels) && count <= MOST_VCPUS; index++) {
        uint32_t factor = take_count(arguments_property(arguments, "smp", levels[index]));
        if (factor)
            count = count ? count * factor : factor;
    }
    return count <= MOST_VCPUS ? count : 0;
}

/* Where vCPUs can be hot-plugged, Proxmox gives all but the first as devices. */
static uint32_t qemu_vcpus(const struct arguments *arguments)
{
    uint32_t count = qemu_boot_vcpus(arguments);
    array_each(flag, arguments->flags) {
        if (!count || strcmp(flag->name, "device") != 0)
            continue;
        SCOPED(scoped_free) char *driver = list_main_value(flag->value, "driver");
        const char *suffix = driver ? strrchr(driver, '-') : NULL;
        count += suffix && strcmp(suffix, "-cpu") == 0;
    }
    return count;
}

/* Notes the memory behind each DIMM. Returns false if there is memory whose size changes at will.
 */
static bool find_dimms(const struct arguments *arguments, struct intern_table *backends)
{
    array_each(flag, arguments->flags) {
        if (strcmp(flag->name, "device") != 0)
            continue;
        SCOPED(scoped_free) char *driver = list_main_value(flag->value, "driver");
        SCOPED(scoped_free) char *backend = list_value(flag->value, "memdev");
        if (driver && starts_with(driver, "virtio-mem"))
            return false;
        if (driver && backend && strcmp(driver, "pc-dimm") == 0)
            intern_table_add_text(backends, backend);
    }
    return true;
}

/* DIMMs come on top of -m. */
static uint64_t qemu_memory(const struct arguments *arguments)
{
    SCOPED(intern_table_clear) struct intern_table backends = {0};
    uint64_t bytes = take_size(main_value(arguments, "m", "size"), "M");
    if (!bytes || !find_dimms(arguments, &backends))
        return 0;
    array_each(flag, arguments->flags) {
        SCOPED(scoped_free)
        char *id = strcmp(flag->name, "object") == 0 ? list_value(flag->value, "id") : NULL;
        if (id && intern_table_has_text(&backends, id))
            bytes += take_size(list_value(flag->value, "size"), "");
        if (bytes > MOST_MEMORY_BYTES)
            return 0;
    }
    return bytes;
}

/* A machine type may have a version, as in pc-q35-8.2. The first row that fits counts. */
static void read_qemu_machine(Wire__Setup *setup, const struct arguments *arguments)
{
    static const struct {
        const char *start;
        const char *family;
    } families[] = {
        {"pc-q35", "q35"}, {"q35", "q35"}, {"pc", "pc"}, {"microvm", "microvm"}, {"virt", "virt"}};
    array_each(flag, arguments->flags) {
        if (strcmp(flag->name, "machine") != 0 && strcmp(flag->name, "M") != 0)
            continue;
        SCOPED(scoped_free) char *type = list_main_value(flag->value, "type");
        for (size_t index = 0; type && index < LENGTH(families); index++)
            if (starts_with(type, families[index].start)) {
                message_set_text(&setup->machine, families[index].family);
                break;
            }
    }
}

static uint64_t read_qemu(Wire__Setup *setup, const struct arguments *arguments)
{
    const char *cpu = arguments_value(arguments, "cpu");
    if (cpu)
        setup_read_cpu(setup, cpu);
    setup->vcpus_configured = qemu_vcpus(arguments);
    setup->cpu_pm = switch_of(arguments, "overcommit", "cpu-pm");
    setup->hpet = switch_of(arguments, "machine", "hpet");
    if (!setup->hpet)
        setup->hpet = switch_of(arguments, "M", "hpet");
    if (arguments_value(arguments, "no-hpet"))
        setup->hpet = WIRE__SWITCH__OFF;
    read_qemu_machine(setup, arguments);
    setup_read_qemu_devices(setup, arguments);
    return qemu_memory(arguments);
}

static uint64_t read_cloud_hypervisor(Wire__Setup *setup, const struct arguments *arguments)
{
    setup->vcpus_configured = take_count(arguments_property(arguments, "cpus", "boot"));
    setup_read_cloud_hypervisor_devices(setup, arguments);
    return take_size(arguments_property(arguments, "memory", "size"), "");
}

/* kvmtool takes the plain numbers alone. */
static uint64_t read_crosvm_or_kvmtool(Wire__Setup *setup, const struct arguments *arguments)
{
    const char *cpus = arguments_value(arguments, "cpus") ? "cpus" : "c";
    const char *memory = arguments_value(arguments, "mem") ? "mem" : "m";
    setup->vcpus_configured = take_count(main_value(arguments, cpus, "num-cores"));
    return take_size(main_value(arguments, memory, "size"), "M");
}

/* A program's name may go on after a dash or a dot, as in qemu-system-x86_64. */
static const struct vmm {
    const char *program;
    const char *name;
    uint64_t (*read)(Wire__Setup *setup, const struct arguments *arguments);
} vmms[] = {
    {"qemu", "qemu", read_qemu},
    {"kvm", "qemu", read_qemu},
    {"firecracker", "firecracker", NULL}, /* it is set up through its socket or a file */
    {"cloud-hypervisor", "cloud-hypervisor", read_cloud_hypervisor},
    {"crosvm", "crosvm", read_crosvm_or_kvmtool},
    {"lkvm", "kvmtool", read_crosvm_or_kvmtool},
};

static const struct vmm *find_vmm(const struct arguments *arguments)
{
    static const struct vmm like_qemu = {.name = "", .read = read_qemu};
    static const struct vmm unknown = {.name = ""};
    for (const struct vmm *vmm = vmms; vmm < vmms + LENGTH(vmms); vmm++)
        if (starts_with(arguments->program, vmm->program) &&
            strchr("-.", arguments->program[strlen(vmm->program)]))
            return vmm;
    array_each(argument, arguments->all)
        if (strcmp(*argument, "-name") == 0)
            return &like_qemu;
    return &unknown;
}

const char *setup_vmm(const struct arguments *arguments)
{
    return find_vmm(arguments)->name;
}

bool setup_is_like_qemu(const struct arguments *arguments)
{
    return find_vmm(arguments)->read == read_qemu;
}

uint64_t setup_read(Wire__Setup *setup, const struct arguments *arguments)
{
    const struct vmm *vmm = find_vmm(arguments);
    return vmm->read ? vmm->read(setup, arguments) : 0;
}
