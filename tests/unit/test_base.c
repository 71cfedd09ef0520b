/* Errors, intern tables, text, quantities and files. */
#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/intern_table.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "tests/unit/sample.h"

static void assert_text(char *allocated, const char *expected)
{
    assert_string_equal(allocated, expected);
    free(allocated);
}

static void context_goes_in_front_and_keeps_the_cause(void **state)
{
    (void)state;
    struct error error;
    errno = ENOENT;
    error_set_errno(&error, "cannot open %s", "x");
    error_add_context(&error, "step %d", 2);
    assert_string_equal(error.message, "step 2: cannot open x: No such file or directory");
    assert_int_equal(error.code, ENOENT);

    memset(&error, 1, sizeof error);
    error_set(&error, "it replaces all that was there");
    assert_int_equal(error_report(&error), 1);
}

static void a_long_context_does_not_push_out_the_cause(void **state)
{
    (void)state;
    struct error error;
    errno = ENAMETOOLONG;
    error_set_errno(&error, "cannot open %3000s", "x");
    assert_contains(error.message, "File name too long");
    error_set(&error, "it is empty");
    error_add_context(&error, "%3000s", "x");
    assert_contains(error.message, ": it is empty");
}

static void a_intern_table_numbers_keys_in_order_of_arrival(void **state)
{
    (void)state;
    SCOPED(intern_table_clear) struct intern_table intern_table = {0};
    assert_int_equal(intern_table_find(&intern_table, "a", 1), INTERN_TABLE_MISSING);
    for (uint32_t round = 0; round < 2; round++)
        for (uint32_t key = 0; key < 1000; key++)
            assert_int_equal(intern_table_add(&intern_table, &key, sizeof key), key);
    for (uint32_t key = 1000; key--;)
        assert_int_equal(intern_table_add(&intern_table, &key, sizeof key), key);
    assert_int_equal(intern_table_add_text(&intern_table, ""), 1000);
    assert_int_equal(intern_table_add_text(&intern_table, "HLT"), 1001);
    assert_string_equal(intern_table_key(&intern_table, 1001), "HLT");
    assert_int_equal(intern_table_size(&intern_table), 1002);
}

static void text_is_cut_between_characters(void **state)
{
    (void)state;
    assert_text(text_utf8("aé€", 5), "aé");
    assert_text(text_utf8("aé€", 6), "aé€");
    assert_text(text_utf8("a\xff\xfe", 100), "a\uFFFD\uFFFD");
    assert_text(text_utf8("", 10), "");
    assert_text(text_utf8("abc", 0), "");
}

static void nothing_printable_controls_a_terminal(void **state)
{
    (void)state;
    assert_text(text_printable("a\x1b[2J\n\x7f", REPERTOIRE_UNICODE), "a\\x1b[2J\\x0a\\x7f");
    assert_text(text_printable("\xc2\x9b\u2028\u200b", REPERTOIRE_UNICODE),
                "\\u009b\\u2028\\u200b");
    assert_text(text_printable("é日", REPERTOIRE_UNICODE), "é日");
    assert_text(text_printable("é\xff\U0001F600", REPERTOIRE_ASCII), "\\u00e9\\ufffd\\U0001f600");
}

static void width_counts_columns(void **state)
{
    (void)state;
    assert_int_equal(text_width("a日e\u0301"), 4);
    assert_int_equal(text_prefix_for_width("a日本", 2), 1);
    assert_int_equal(text_prefix_for_width("a日本", 3), 4);
    assert_int_equal(text_prefix_for_width("a日本", 80), 7);
}

static void near_names_rank_by_distance(void **state)
{
    (void)state;
    assert_int_equal(text_nearness("WEB1", "web1"), 0);
    assert_int_equal(text_nearness("wbe1", "web1"), 2);
    assert_int_equal(text_nearness("db", "prod-db-1"), 7);
    assert_int_equal(text_nearness("database", "web1"), TEXT_FAR);
    assert_null(text_nearer("database", NULL, "web1"));
    assert_string_equal(text_nearer("web", "web-12", "web1"), "web1");
    assert_string_equal(text_nearer("web", "web2", "web1"), "web2");
}

static void quantities_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        bool (*parse)(const char *, uint64_t *, struct error *);
        const char *text;
        uint64_t value;
    } cases[] = {
        {quantity_parse_duration, "90", 90 * NS_PER_SECOND},
        {quantity_parse_duration, "1.5s", 1500 * NS_PER_MS},
        {quantity_parse_duration, ".1 ms", 100000},
        {quantity_parse_duration, "1h 30m", 5400 * NS_PER_SECOND},
        {quantity_parse_duration, "400d", 400 * 86400 * NS_PER_SECOND},
        {quantity_parse_size, "4096", 4096},
        {quantity_parse_size, "1.5 GiB", 3 << 29},
        {quantity_parse_size, "64m", 64 << 20},
    };
    for (size_t index = 0; index < LENGTH(cases); index++) {
        uint64_t value;
        assert_true(cases[index].parse(cases[index].text, &value, &(struct error){0}));
        assert_int_equal(value, cases[index].value);
    }
}

static void bad_quantities_are_wrong_calls(void **state)
{
    (void)state;
    static const char *const texts[] = {"",    "-1",   "1e3", "0x10", "s",
                                        "1h5", "1..5", "5x",  "1,5s", "99999999999999999999"};
    for (size_t index = 0; index < LENGTH(texts); index++) {
        struct error error = {0};
        uint64_t value;
        assert_false(quantity_parse_duration(texts[index], &value, &error));
        assert_true(error.wrong_call);
        assert_false(quantity_parse_size(texts[index], &value, &error));
        assert_false(quantity_parse_number(texts[index], UINT64_MAX, &value, &error));
    }
    assert_false(quantity_parse_number("11", 10, &(uint64_t){0}, &(struct error){0}));
}

static void files_are_read_within_a_limit(void **state)
{
    (void)state;
    struct error error;
    SCOPED(scoped_array) uint8_t *content = NULL;
    assert_false(file_read("/dev/zero", 100000, &content, &error));
    assert_contains(error.message, "larger than the limit of 100000");
    assert_true(file_read("/dev/null", 0, &content, &error));
    assert_string_equal((char *)content, "");
    assert_text(file_text("/proc/sys/kernel/%s", "ostype"), "Linux");
    assert_null(file_text("missing"));
    assert_int_equal(errno, ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_in_front_and_keeps_the_cause),
        cmocka_unit_test(a_long_context_does_not_push_out_the_cause),
        cmocka_unit_test(a_intern_table_numbers_keys_in_order_of_arrival),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(nothing_printable_controls_a_terminal),
        cmocka_unit_test(width_counts_columns),
        cmocka_unit_test(near_names_rank_by_distance),
        cmocka_unit_test(quantities_are_read_as_people_type_them),
        cmocka_unit_test(bad_quantities_are_wrong_calls),
        cmocka_unit_test(files_are_read_within_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
