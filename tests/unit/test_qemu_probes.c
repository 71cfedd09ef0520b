/* This program stands in for a QEMU that has one function inlined, and lacks another. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "agent/privilege/qemu_probes.h"
#include "common/base/file.h"

void block_acct_start(void);
void block_acct_done(void);

static volatile int requests;

__attribute__((noinline)) void block_acct_start(void)
{
    requests++;
}

__attribute__((used)) void block_acct_done(void)
{
    requests--;
}

static void only_a_function_that_is_called_is_probed(void **state)
{
    (void)state;
    block_acct_start();
    SCOPED(scoped_close) int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    struct qemu_place places[QEMU_FUNCTIONS];
    qemu_probes_locate(program, places);
    uint8_t code[8];
    assert_int_equal(places[QEMU_START].refusal, 0);
    assert_int_equal(pread(program, code, sizeof code, (off_t)places[QEMU_START].offset),
                     sizeof code);
    assert_memory_equal(code, (const void *)block_acct_start, sizeof code);
    assert_int_equal(places[QEMU_DONE].refusal, ENOLINK);
    assert_int_equal(places[QEMU_FAILED].refusal, ENOEXEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_function_that_is_called_is_probed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
