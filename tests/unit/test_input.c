#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/base/file.h"
#include "common/samples/input.h"
#include "common/samples/window.h"

enum { BASE = 100, SIZE = 2 * WINDOW_BYTES + 5000 };

/* It is zeros, but for a word at `offset`. */
static struct input mapped_file(uint64_t offset)
{
    struct error error = {0};
    struct input input = {0};
    assert_true(file_open_temporary(&input.descriptor, &error));
    assert_int_equal(ftruncate(input.descriptor, BASE + SIZE), 0);
    assert_int_equal(pwrite(input.descriptor, "word", 4, (off_t)(BASE + offset)), 4);
    assert_true(input_move(&input, BASE, 0, SIZE, &error));
    assert_non_null(input.window);
    return input;
}

static struct bytes peek(struct input *input, size_t wanted)
{
    struct bytes bytes;
    assert_true(input_peek(input, wanted, &bytes, &(struct error){0}));
    return bytes;
}

static void bytes_across_two_windows_come_in_one_piece(void **state)
{
    (void)state;
    SCOPED(input_clear) struct input input = mapped_file(WINDOW_BYTES - BASE - 2);
    input_take(&input, peek(&input, 1).size - 2);
    assert_memory_equal(peek(&input, 4).data, "word", 4);
    for (size_t size; (size = peek(&input, 1).size);)
        input_take(&input, size);
    assert_int_equal(input.offset, SIZE);
}

static void a_file_that_shrinks_shows_zeros(void **state)
{
    (void)state;
    SCOPED(input_clear) struct input input = mapped_file(50000);
    struct bytes bytes = peek(&input, 50004);
    assert_int_equal(ftruncate(input.descriptor, 0), 0);
    assert_int_equal(bytes.data[50000], 0);
}

/* cmocka has a handler of its own for SIGBUS during each test, so the one that needs ours is first.
 */
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_shrinks_shows_zeros),
        cmocka_unit_test(bytes_across_two_windows_come_in_one_piece)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
