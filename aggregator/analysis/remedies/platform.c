#include "aggregator/analysis/remedies/platform.h"

#include <ctype.h>
#include <string.h>

#include "aggregator/analysis/remedies/machine.h"
#include "aggregator/query/label.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define PLACEHOLDER "{guest}"

static const char *plain(const char *word)
{
    bool is_plain =
        word && isalnum((unsigned char)*word) && !word[strspn(word, LETTERS "0123456789-._")];
    return is_plain ? word : NULL;
}

/* A host's label hides its guests' label of that name, and would lead to another guest. */
static const char *own_label(const Wire__Row *guest, const char *name)
{
    if (label_find(guest->facts->labels, guest->facts->n_labels, name))
        return NULL;
    return plain(label_find(guest->labels, guest->n_labels, name));
}

/* virsh would take a name of digits for a domain's number, and Nova's names are not unique. */
enum guest_id { ID_NONE, ID_UUID, ID_LABEL, ID_NAME_AND_LABEL };

static const struct platform_kind {
    const char *name; /* as agents report it */
    const char *opening;
    enum guest_id id;
    const char *label;
    const char *migration; /* a live one, with the target's name between this and `ending` */
    const char *ending;
} platforms[PLATFORM_COUNT] = {
    [PLATFORM_LIBVIRT] = {"libvirt", "In libvirt", ID_UUID, NULL,
                          "virsh migrate --live --persistent --undefinesource {guest} qemu+ssh://",
                          "/system"},
    [PLATFORM_PROXMOX] = {"proxmox", "In Proxmox", ID_LABEL, "vmid", "qm migrate {guest} ",
                          " --online"},
    [PLATFORM_OPENSTACK] =
        {"openstack", "In OpenStack", ID_UUID, NULL,
         "openstack --os-compute-api-version 2.30 server migrate --live-migration {guest} --host ",
         ""},
    [PLATFORM_KUBEVIRT] = {"kubevirt", "In KubeVirt", ID_NAME_AND_LABEL, "namespace",
                           "virtctl migrate {guest} --addedNodeSelector kubernetes.io/hostname=",
                           ""},
    [PLATFORM_INCUS] = {"incus", "In Incus", ID_NAME_AND_LABEL, "project",
                        "incus move {guest} --target ", ""},
    [PLATFORM_QEMU] = {.opening = "In QEMU"},
    [PLATFORM_PROCESS] = {.opening = "On the host"},
};

enum platform platform_of(const Wire__Row *guest)
{
    for (enum platform platform = 0; platform < PLATFORM_COUNT; platform++)
        if (platforms[platform].name &&
            strcmp(platforms[platform].name, guest_setup(guest)->platform) == 0)
            return platform;
    return guest_has_other_vmm(guest) ? PLATFORM_PROCESS : PLATFORM_QEMU;
}

const char *platform_opening(enum platform platform)
{
    return platforms[platform].opening;
}

/* The caller frees it. NULL if a part of it is no plain word. */
static char *id_of(const Wire__Row *guest)
{
    const struct platform_kind *kind = &platforms[platform_of(guest)];
    const char *word = kind->id == ID_UUID ? plain(guest->uuid)
                       : kind->label       ? own_label(guest, kind->label)
                                           : NULL;
    if (kind->id != ID_NAME_AND_LABEL)
        return word ? text_copy(word) : NULL;
    return word && plain(guest->guest) ? text_format("%s --%s %s", guest->guest, kind->label, word)
                                       : NULL;
}

char *platform_command(const char *command, const Wire__Row *guest)
{
    const char *place = strstr(command, PLACEHOLDER);
    if (!place)
        return text_copy(command);
    SCOPED(scoped_free) char *id = id_of(guest);
    if (!id)
        return NULL;
    return text_format("%.*s%s%s", (int)(place - command), command, id,
                       place + strlen(PLACEHOLDER));
}

char *platform_migration(const Wire__Row *guest, const Wire__Host *target)
{
    enum platform platform = platform_of(guest);
    const char *host = plain(*target->hostname ? target->hostname : target->name);
    if (!host || !platforms[platform].migration)
        return NULL;
    char *command = platform_command(platforms[platform].migration, guest);
    /* A Proxmox node goes by its host name without the domain. */
    int length = (int)strcspn(host, platform == PLATFORM_PROXMOX ? "." : "");
    if (command)
        text_append(&command, "%.*s%s", length, host, platforms[platform].ending);
    return command;
}
