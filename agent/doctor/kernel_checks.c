/* Whether this kernel lets the agent capture. */
#include <string.h>
#include <sys/utsname.h>

#include "agent/capture/bpf/programs.h"
#include "agent/capture/capture.h"
#include "agent/capture/host.h"
#include "agent/doctor/check.h"
#include "agent/privilege/capabilities.h"
#include "common/base/file.h"
#include "common/model/message.h"

struct verdict check_kvm(struct patient *patient)
{
    struct error error = {0};
    patient->has_kvm = host_find_kvm(&patient->isa, &error);
    if (!patient->has_kvm)
        return VERDICT(FAILED, NULL, "%s", error.message);
    struct utsname system;
    uname(&system);
    return VERDICT(OK, NULL, "running, on Linux %s", system.release);
}

struct verdict check_lockdown(struct patient *patient)
{
    (void)patient;
    SCOPED(scoped_free) char *levels = file_text("/sys/kernel/security/lockdown");
    if (!levels)
        return VERDICT(OK, NULL, "the kernel reports none");
    if (strstr(levels, "[confidentiality]"))
        return VERDICT(WARNING, "boot with lockdown=integrity",
                       "confidentiality, which forbids BPF to read the kernel");
    return VERDICT(OK, NULL, "%s", strstr(levels, "[integrity]") ? "integrity" : "none");
}

struct verdict check_privileges(struct patient *patient)
{
    (void)patient;
    static const char remedy[] = "run it as root, as the service does; give a container these";
    uint64_t held = capabilities_held();
    uint64_t vital = held & CAPABILITY(SYS_ADMIN) ? 0 : CAPABILITY(BPF) | CAPABILITY(PERFMON);
    uint64_t useful = CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_READ_SEARCH);
    SCOPED(scoped_free) char *lacking = capabilities_describe((vital | useful) & ~held);
    if (vital & ~held)
        return VERDICT(FAILED, remedy, "this process lacks %s", lacking);
    if (useful & ~held)
        return VERDICT(WARNING, remedy, "without %s, less is known of other users' guests",
                       lacking);
    return VERDICT(OK, NULL, "enough to capture");
}

struct verdict check_tracefs(struct patient *patient)
{
    const char *path;
    struct error error = {0};
    patient->has_tracefs = tracefs_find(&path, &error);
    return patient->has_tracefs ? VERDICT(OK, NULL, "%s", path)
                                : VERDICT(FAILED, NULL, "%s", error.message);
}

struct verdict check_btf(struct patient *patient)
{
    struct error error = {0};
    if (!types_find_kernel(&error))
        return VERDICT(WARNING, "boot a kernel built with CONFIG_DEBUG_INFO_BTF", "%s",
                       error.message);
    if (!patient->has_kvm)
        return VERDICT(SKIPPED, NULL, "it needs KVM");
    if (!types_find_module(patient->isa, &error))
        return VERDICT(WARNING, "boot a kernel built with CONFIG_DEBUG_INFO_BTF_MODULES", "%s",
                       error.message);
    return VERDICT(OK, NULL, "the kernel and KVM describe their types");
}

struct verdict check_bpf(struct patient *patient)
{
    static const char remedy[] =
        "mend what is listed above; --verbose shows the verifier's reasons";
    if (!patient->has_kvm || !patient->has_tracefs)
        return VERDICT(SKIPPED, NULL, "it needs KVM and tracefs");
    struct error error = {0};
    SCOPED(scoped_free) char *refusals = NULL;
    Wire__Host *host = capture_try(&patient->capture, &refusals, &error);
    if (!host)
        return VERDICT(FAILED, remedy, "%s", error.message);
    struct verdict verdict =
        *host->fallback_reason
            ? VERDICT(WARNING, remedy, "capture falls back to %s, which costs more (%s)%s%s",
                      host->capture, host->fallback_reason, refusals ? ", and lacks " : "",
                      refusals ?: "")
        : refusals ? VERDICT(WARNING, "take them out of `probes`, or set `capture = perf`",
                             "%s leaves some probe sets off (%s)", host->capture, refusals)
        : strncmp(host->capture, "bpf", 3) != 0
            ? VERDICT(SKIPPED, NULL, "the settings choose %s capture, which works", host->capture)
            : VERDICT(OK, NULL, "the probes load and attach, as %s", host->capture);
    message_free(host);
    return verdict;
}
