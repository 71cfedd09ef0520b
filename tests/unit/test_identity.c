#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "agent/guests/identity.h"

#define UUID "0d3a1f52-7b1c-4f0e-9a55-2f6c1e8b7a90"

/* The literal's own final zero ends its last argument. */
#define PARSE(identity, arguments)                                                                 \
    identity_parse(identity, (struct bytes){(const uint8_t *)(arguments), sizeof(arguments)})

#define assert_named(arguments, expected)                                                          \
    do {                                                                                           \
        SCOPED(identity_clear) struct identity named = {0};                                        \
        PARSE(&named, arguments);                                                                  \
        assert_string_equal(named.name ? named.name : "(none)", expected);                         \
    } while (0)

static void names_are_read_as_qemu_reads_them(void **state)
{
    (void)state;
    assert_named("qemu\0-name\0web", "web");
    assert_named("qemu\0--name\0web", "web");
    assert_named("qemu\0-name\0web,process=vm,debug-threads=on", "web");
    assert_named("qemu\0-name\0guest=foo=1,,bar=2,debug-threads=on", "foo=1,bar=2");
    assert_named("qemu\0-name\0debug-threads=on,guest=late", "late");
    assert_named("qemu\0-name\0a,,b", "a,b");
    assert_named("qemu\0-name\0first\0-name\0second", "second");
    assert_named("qemu\0-name\0guest=caf\xc3\xa9 \xff", "caf\xc3\xa9 \xef\xbf\xbd");
    assert_named("qemu\0-name\0process=vm", "(none)");
    assert_named("qemu\0-name\0", "(none)");
    assert_named("qemu\0-name", "(none)");
    assert_named("qemu\0-uuid\0-name\0web", "(none)");
}

static void a_name_that_was_cut_short_is_not_used(void **state)
{
    (void)state;
    static const char arguments[] = "qemu\0-name\0web-1";
    SCOPED(identity_clear) struct identity identity = {0};
    identity_parse(&identity, (struct bytes){(const uint8_t *)arguments, sizeof arguments - 3});
    assert_null(identity.name);
}

static void a_uuid_is_checked_and_put_in_lower_case(void **state)
{
    (void)state;
    SCOPED(identity_clear) struct identity identity = {0};
    PARSE(&identity, "qemu\0-uuid\0not-a-uuid");
    assert_null(identity.uuid);
    PARSE(&identity, "qemu\0-uuid\0"
                     "0D3A1F52-7B1C-4F0E-9A55-2F6C1E8B7A90");
    assert_string_equal(identity.uuid, UUID);
}

static void memory_is_in_mebibytes_unless_it_says_otherwise(void **state)
{
    (void)state;
    SCOPED(identity_clear) struct identity identity = {0};
    PARSE(&identity, "qemu\0-m\0"
                     "512");
    assert_int_equal(identity.memory_bytes, 512 << 20);
    PARSE(&identity, "qemu\0-m\0size=4194304k,slots=16,maxmem=67108864k");
    assert_int_equal(identity.memory_bytes, UINT64_C(4) << 30);
    PARSE(&identity, "qemu\0-m\0lots");
    assert_int_equal(identity.memory_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_qemu_reads_them),
        cmocka_unit_test(a_name_that_was_cut_short_is_not_used),
        cmocka_unit_test(a_uuid_is_checked_and_put_in_lower_case),
        cmocka_unit_test(memory_is_in_mebibytes_unless_it_says_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
