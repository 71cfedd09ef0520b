#include "agent/capture/bpf/types.h"

#include <unistd.h>

#include "common/base/file.h"
#include "common/base/text.h"

bool types_find_kernel(struct error *error)
{
    return access("/sys/kernel/btf/vmlinux", F_OK) == 0 || FAIL(error, "the kernel has no BTF");
}

/* A module that is built in has no initstate, and its types are the kernel's. */
bool types_find_module(enum isa isa, struct error *error)
{
    const char *name = isa == ISA_INTEL ? "kvm_intel" : "kvm_amd";
    SCOPED(scoped_free) char *state = file_text("/sys/module/%s/initstate", name);
    SCOPED(scoped_free) char *path = text_format("/sys/kernel/btf/%s", name);
    return !state || access(path, F_OK) == 0 || FAIL(error, "the %s module has no BTF", name);
}
