#include "common/samples/input.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/samples/window.h"

enum { CHUNK_BYTES = 256 << 10 };

/* As read(). */
static ssize_t read_unless_stopped(const struct input *input, uint8_t *chunk)
{
    if (input->stop) {
        struct pollfd waits[] = {{*input->stop, POLLIN, 0}, {input->descriptor, POLLIN, 0}};
        if (poll(waits, LENGTH(waits), -1) < 0)
            return -1;
        if (waits[0].revents)
            return 0;
    }
    return read(input->descriptor, chunk, CHUNK_BYTES);
}

static bool move_window(struct input *input)
{
    input->window_place = (input->base + input->offset) & -(uint64_t)getpagesize();
    return window_move(&input->window, input->descriptor, (off_t)input->window_place);
}

bool input_move(struct input *input, uint64_t base, uint64_t offset, uint64_t size,
                struct error *error)
{
    array_reset(input->buffer);
    input->taken = 0;
    input->base = base;
    input->offset = offset;
    input->size = size;
    if (offset < size && move_window(input))
        return true;
    window_close(&input->window);
    return lseek(input->descriptor, (off_t)(base + offset), SEEK_SET) >= 0 ||
           FAIL_ERRNO(error, "cannot seek");
}

/* Reading takes over for the file's end, for what no window holds, and to stop. */
static bool peek_window(struct input *input, size_t wanted, struct bytes *bytes)
{
    uint64_t place = input->base + input->offset;
    if (wanted > input->size - input->offset || wanted > WINDOW_BYTES / 2)
        return false;
    if (place + wanted > input->window_place + WINDOW_BYTES &&
        ((input->stop && poll(&(struct pollfd){*input->stop, POLLIN, 0}, 1, 0)) ||
         !move_window(input)))
        return false;
    size_t within = place - input->window_place;
    *bytes = (struct bytes){input->window + within,
                            MIN(WINDOW_BYTES - within, input->size - input->offset)};
    return true;
}

bool input_peek(struct input *input, size_t wanted, struct bytes *bytes, struct error *error)
{
    if (input->window && peek_window(input, wanted, bytes))
        return true;
    if (input->window && !input_move(input, input->base, input->offset, 0, error))
        return false;
    while (arrlenu(input->buffer) - input->taken < wanted) {
        if (input->taken)
            arrdeln(input->buffer, 0, input->taken);
        input->taken = 0;
        size_t held = arrlenu(input->buffer);
        arrsetcap(input->buffer, held + CHUNK_BYTES);
        ssize_t size = TEMP_FAILURE_RETRY(read_unless_stopped(input, input->buffer + held));
        if (size < 0)
            return FAIL_ERRNO(error, "cannot read");
        if (size == 0)
            break;
        arrsetlen(input->buffer, held + size);
    }
    *bytes = (struct bytes){input->buffer + input->taken, arrlenu(input->buffer) - input->taken};
    return true;
}

void input_take(struct input *input, size_t size)
{
    input->taken += size;
    input->offset += size;
}

static bool copy_rest(struct input *input, int descriptor, struct error *error)
{
    for (;;) {
        struct bytes bytes;
        if (!input_peek(input, 1, &bytes, error))
            return false;
        if (!bytes.size)
            return true;
        if (!file_write_all(descriptor, bytes))
            return FAIL_ERRNO(error,
                              "cannot copy it to a temporary file (TMPDIR names its folder)");
        input_take(input, bytes.size);
    }
}

bool input_copy_to_file(struct input *input, int *descriptor, struct error *error)
{
    if (!file_open_temporary(descriptor, error))
        return false;
    if (copy_rest(input, *descriptor, error))
        return true;
    close(*descriptor);
    *descriptor = -1;
    return false;
}

void input_clear(struct input *input)
{
    close(input->descriptor);
    arrfree(input->buffer);
    window_close(&input->window);
}
