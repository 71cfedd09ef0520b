#include "agent/resources/cgroup.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/guests/process.h"
#include "common/base/file.h"
#include "common/base/text.h"

static bool is_threaded(const char *folder)
{
    SCOPED(scoped_free) char *type = file_text("%s/cgroup.type", folder);
    return type && strcmp(type, "threaded") == 0;
}

/* The nearest that is not threaded, as those are that libvirt gives each vCPU. */
static char *find_domain(const char *root, uint32_t pid)
{
    SCOPED(scoped_free) char *cgroups = file_text("%s/proc/%u/cgroup", root, pid);
    const char *line = process_file_value(cgroups, "0");
    if (!line || strncmp(line, ":/", 2) != 0 || strstr(line, "/.."))
        return NULL;
    SCOPED(scoped_free) char *top = text_format("%s/sys/fs/cgroup", root);
    SCOPED(scoped_free)
    char *folder = text_format("%s%.*s", top, (int)strcspn(line + 1, "\n"), line + 1);
    const char *path = folder + strlen(top);
    while (*path && is_threaded(folder))
        *strrchr(folder, '/') = '\0';
    return strlen(path) > 1 ? text_copy(folder) : NULL;
}

/* Under systemd, libvirt has a folder of its own inside the guest's scope. */
char *cgroup_find(const char *root, uint32_t pid)
{
    char *folder = find_domain(root, pid);
    if (folder && fnmatch("*/sys/fs/cgroup/*/libvirt", folder, 0) == 0)
        *strrchr(folder, '/') = '\0';
    return folder;
}

/* KVM and vhost put their kernel threads, which have no memory, into the VMM's cgroup. */
static bool has_strangers(const char *members, uint32_t pid)
{
    /* What libvirt, Proxmox and KubeVirt run beside a VMM, for that guest alone. */
    static const char companions[] =
        "@(swtpm|virtiofsd|nbdkit|passt*|slirp-helper|qemu-pr-helper|"
        "vhost-user-gpu|dbus-daemon|virt-launcher*|virtqemud|libvirtd|virtlogd)";
    char *rest;
    for (uint32_t member; (member = strtoul(members, &rest, 10)); members = rest) {
        struct process_status status;
        if (member != pid && process_read_status(member, &status) && status.resident_bytes &&
            fnmatch(companions, status.name, FNM_EXTMATCH) != 0)
            return true;
    }
    return false;
}

uint64_t cgroup_find_io(uint32_t pid, bool *is_own)
{
    SCOPED(scoped_free) char *folder = find_domain("", pid);
    SCOPED(scoped_free) char *members = folder ? file_text("%s/cgroup.procs", folder) : NULL;
    struct stat status;
    if (!members || stat(folder, &status) != 0)
        return 0;
    *is_own = !has_strangers(members, pid);
    return status.st_ino;
}

uint32_t cgroup_read_weight(const char *folder)
{
    SCOPED(scoped_free) char *text = file_text("%s/cpu.weight", folder);
    return text ? strtoul(text, NULL, 10) : 0;
}

/* The file reads "QUOTA PERIOD", with "max" for no quota. */
static uint64_t read_limit(const char *folder, const char *below, uint32_t times)
{
    SCOPED(scoped_free) char *text = file_text("%s%s/cpu.max", folder, below);
    char *rest = text;
    uint64_t quota = text ? strtoull(text, &rest, 10) : 0;
    uint64_t period = quota ? strtoull(rest, NULL, 10) : 0;
    return period && times ? MAX(quota * 1000 / period, 1) * times : UINT64_MAX;
}

uint32_t cgroup_read_quota_millicores(const char *folder, uint32_t vcpus)
{
    uint64_t limits[] = {read_limit(folder, "/libvirt/vcpu0", vcpus),
                         read_limit(folder, "/vcpu0", vcpus), read_limit(folder, "/libvirt", 1)};
    uint64_t least = MIN(MIN(limits[0], limits[1]), limits[2]);
    SCOPED(scoped_free) char *path = text_copy(folder);
    while (strstr(path, "/sys/fs/cgroup/")) {
        uint64_t limit = read_limit(path, "", 1);
        least = MIN(least, limit);
        *strrchr(path, '/') = '\0';
    }
    return least > UINT32_MAX ? 0 : least;
}

/* The first line is about "some" tasks, and its total is in microseconds. */
bool cgroup_read_stall(const char *path, uint64_t *stall_ns)
{
    SCOPED(scoped_free) char *text = file_text("%s", path);
    const char *total = text ? strstr(text, "total=") : NULL;
    if (total)
        *stall_ns = 1000 * strtoull(total + strlen("total="), NULL, 10);
    return total;
}

const char *cgroup_stat_line(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text; line && *line; line = strchrnul(line, '\n'), line += !!*line)
        if (strncmp(line, name, length) == 0 && line[length] == ' ')
            return line + length + 1;
    return NULL;
}
