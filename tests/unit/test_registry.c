/* The registry on a real SQLite file. */
#include <unistd.h>

#include "aggregator/pki/registry.h"
#include "common/base/text.h"
#include "tests/unit/sample.h"

/* A process and a run of each machine of a fleet that was made from one image. */
enum { NUMBERS = 2 * 1000 };

static void test_a_fleet_of_clones_is_remembered(void **state)
{
    (void)state;
    char folder[] = "/tmp/kvmfleet-registry-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct error error;
    struct registry *registry = registry_open(folder, &error);
    assert_non_null(registry);

    registry_begin(registry, REGISTRY_NOTE);
    registry_put_stray(registry, "other", 1);
    for (uint64_t number = 0; number < 2 * (uint64_t)NUMBERS; number++)
        registry_put_stray(registry, "a", number % NUMBERS);
    SCOPED(scoped_array) uint64_t *strays = registry_strays(registry, "a");
    assert_true(registry_end(registry, true, &error));
    assert_int_equal(arrlenu(strays), NUMBERS);

    registry_close(registry);
    SCOPED(scoped_free) char *path = text_format("%s/registry.db", folder);
    assert_int_equal(unlink(path) || rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_fleet_of_clones_is_remembered)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
