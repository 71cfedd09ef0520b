#include "agent/privilege/capabilities.h"

#include <ctype.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "common/base/text.h"

enum { SET_BITS = 64 };

static bool has(uint64_t set, cap_value_t number)
{
    return set >> number & 1;
}

uint64_t capabilities_held(void)
{
    cap_t state = cap_get_proc();
    uint64_t held = 0;
    for (cap_value_t number = 0; number < SET_BITS; number++) {
        cap_flag_value_t value;
        if (cap_get_flag(state, number, CAP_PERMITTED, &value) == 0 && value == CAP_SET)
            held |= UINT64_C(1) << number;
    }
    cap_free(state);
    return held;
}

/* With nothing inheritable, the kernel clears the ambient set too. */
static bool set_capabilities(uint64_t permitted, uint64_t effective, struct error *error)
{
    cap_t state = cap_init();
    for (cap_value_t number = 0; number < SET_BITS; number++) {
        cap_set_flag(state, CAP_PERMITTED, 1, &number, has(permitted, number));
        cap_set_flag(state, CAP_EFFECTIVE, 1, &number, has(permitted & effective, number));
    }
    bool done = cap_set_proc(state) == 0 || FAIL_ERRNO(error, "cannot give up capabilities");
    cap_free(state);
    return done;
}

bool capabilities_use(uint64_t used, struct error *error)
{
    return set_capabilities(capabilities_held(), used, error);
}

/* Root gets its whole bounding set back by running any program, unless new privileges are off. */
bool capabilities_keep(uint64_t kept, struct error *error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return FAIL_ERRNO(error, "cannot give up new privileges");
    return set_capabilities(capabilities_held() & kept, kept, error);
}

char *capabilities_describe(uint64_t set)
{
    char *names = NULL;
    for (cap_value_t number = 0; number < SET_BITS; number++) {
        char *name = has(set, number) ? cap_to_name(number) : NULL;
        for (char *letter = name; letter && *letter; letter++)
            *letter = (char)toupper(*letter);
        if (name)
            text_append(&names, "%s%s", names ? ", " : "", name);
        cap_free(name);
    }
    return names ? names : text_copy("none");
}
