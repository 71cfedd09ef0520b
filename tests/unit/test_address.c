#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/memory.h"
#include "common/net/address.h"

static void addresses_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"central", "central", "central:7420"},
        {"a-1.example.org:99", "a-1.example.org", "a-1.example.org:99"},
        {"127.0.0.1:0", "127.0.0.1", "127.0.0.1:0"},
        {"[::1]:65535", "::1", "[::1]:65535"},
        {"[2001:db8::7]", "2001:db8::7", "[2001:db8::7]:7420"},
        {"::1", "::1", "[::1]:7420"},
        {":80", "", ":80"},
    };
    for (size_t index = 0; index < LENGTH(cases); index++) {
        struct address address;
        struct error error;
        assert_true(address_parse(cases[index][0], &address, &error));
        assert_string_equal(address.host, cases[index][1]);
        assert_string_equal(address.text, cases[index][2]);
    }
}

static void anything_else_is_a_wrong_call(void **state)
{
    (void)state;
    static const char *const cases[] = {"",     "a:",      "a:65536", "a:http",         "a:-1",
                                        "[::1", "[::1]80", "a b",     "https://a:7420", "a:1:2",
                                        "a,b"};
    for (size_t index = 0; index < LENGTH(cases); index++) {
        struct address address;
        struct error error;
        assert_false(address_parse(cases[index], &address, &error));
        assert_true(error.wrong_call);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_read_as_people_type_them),
        cmocka_unit_test(anything_else_is_a_wrong_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
