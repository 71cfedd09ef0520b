/* The build includes this ahead of the generated skeletons. */
#pragma once

#include <bpf/libbpf.h>

/* clang's analyzer assumes that no function of a system header frees its argument, and so would
 * report every skeleton as leaked. */
// NOLINTNEXTLINE(readability-redundant-declaration,readability-inconsistent-declaration-parameter-name)
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *skeleton);
