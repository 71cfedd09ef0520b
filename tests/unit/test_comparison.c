#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "aggregator/analysis/comparison.h"
#include "aggregator/analysis/student.h"
#include "common/base/memory.h"
#include "tests/unit/chance.h"

enum { TRIALS = 2000, CONTROLS = 20 };

static void student_matches_the_tables(void **state)
{
    (void)state;
    assert_float_equal(student_bound(0.05, 1), 12.706, 0.001);
    assert_float_equal(student_bound(0.05, 2), 4.303, 0.001);
    assert_float_equal(student_bound(0.01, 9), 3.250, 0.001);
    assert_float_equal(student_bound(0.10, 30), 1.697, 0.001);
}

/* Hosts' loads differ by a factor of e, and each drifts by 5% on a day that is 30% busier. */
static bool raises_alarm(struct chance *chance, unsigned canaries, double regression)
{
    struct comparison *comparison = comparison_new(true, true);
    for (unsigned host = 0; host < canaries + CONTROLS; host++) {
        char name[16];
        snprintf(name, sizeof name, "%u", host);
        double level = 1000 * exp(chance_even(chance));
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
            struct stay stay = {phase, host < canaries ? SIDE_A : SIDE_B, name, name};
            comparison_add_time(comparison, &stay, 1);
            comparison_add_amount(comparison, &stay, "count", "key", level);
            level *= 1.3 * (1 + 0.05 * chance_normal(chance)) * (host < canaries ? regression : 1);
        }
    }
    bool is_alarm = comparison_finish(comparison, false)->findings[0].verdict <= VERDICT_LOWER;
    comparison_free(comparison);
    return is_alarm;
}

static void alarms_are_seldom_false_and_seldom_missed(void **state)
{
    (void)state;
    static const unsigned sizes[] = {3, 5, 10};
    struct chance chance = {{1, 2, 3}};
    for (size_t size = 0; size < LENGTH(sizes); size++) {
        double wrong = 0;
        double found = 0;
        for (unsigned trial = 0; trial < TRIALS; trial++) {
            wrong += raises_alarm(&chance, sizes[size], 1) / (double)TRIALS;
            found += raises_alarm(&chance, sizes[size], 1.2) / (double)TRIALS;
        }
        printf("%2u canaries: %.1f%% false alarms, %.1f%% of 20%% regressions found\n", sizes[size],
               100 * wrong, 100 * found);
        assert_true(wrong <= 0.07);
        assert_true(found >= 0.8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(student_matches_the_tables),
        cmocka_unit_test(alarms_are_seldom_false_and_seldom_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
