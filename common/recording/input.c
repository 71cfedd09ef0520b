#include "common/recording/input.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 << 10 };

bool input_peek(struct input *input, size_t wanted, struct bytes *bytes, struct error *error)
{
    while (arrlenu(input->buffer) - input->taken < wanted) {
        if (input->taken)
            arrdeln(input->buffer, 0, input->taken);
        input->taken = 0;
        size_t held = arrlenu(input->buffer);
        arrsetcap(input->buffer, held + CHUNK_BYTES);
        ssize_t size =
            TEMP_FAILURE_RETRY(read(input->descriptor, input->buffer + held, CHUNK_BYTES));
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

void input_clear(struct input *input)
{
    close(input->descriptor);
    arrfree(input->buffer);
}
