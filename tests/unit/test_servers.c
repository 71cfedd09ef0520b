#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "agent/uplink/servers.h"

static struct servers ranked(const char *list, int host)
{
    struct servers servers;
    struct error error;
    assert_true(servers_parse(list, &servers, &error));
    char name[16];
    snprintf(name, sizeof name, "hv%d", host);
    servers_rank(&servers, name);
    return servers;
}

static void a_fleet_spreads_evenly_and_so_do_the_hosts_of_a_failed_server(void **state)
{
    (void)state;
    int first[3] = {0};
    int after_a[3] = {0};
    for (int host = 0; host < 3000; host++) {
        struct servers servers = ranked("a, b ,c:7420", host);
        struct servers reordered = ranked("c,a,b", host);
        assert_true(servers_match(&servers, &reordered));
        first[*servers.all[0].host - 'a']++;
        servers_move_on(&servers, false);
        after_a[*servers.all[servers.current].host - 'a'] += *servers.all[0].host == 'a';
    }
    for (int server = 0; server < 3; server++)
        assert_in_range(first[server], 900, 1100);
    assert_in_range(after_a[1], 430, 570);
    assert_in_range(after_a[2], 430, 570);
}

static void a_server_that_refuses_is_left_only_after_a_while(void **state)
{
    (void)state;
    struct servers servers = ranked("a,b", 1);
    for (int refusals = 1; refusals <= 8; refusals++) {
        servers_move_on(&servers, true);
        assert_int_equal(servers.current, refusals == 8);
    }
    servers_move_on(&servers, false);
    assert_int_equal(servers.current, 0);
}

static void faulty_lists(void **state)
{
    (void)state;
    struct servers servers;
    struct error error;
    assert_false(servers_parse("a,,b", &servers, &error));
    char many[2 * LIMIT_SERVERS + 2] = "a";
    for (int count = 1; count <= LIMIT_SERVERS; count++)
        memcpy(many + strlen(many), ",a", 3);
    assert_false(servers_parse(many, &servers, &error));
    assert_non_null(strstr(error.message, "limit of 32"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fleet_spreads_evenly_and_so_do_the_hosts_of_a_failed_server),
        cmocka_unit_test(a_server_that_refuses_is_left_only_after_a_while),
        cmocka_unit_test(faulty_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
