#include "common/samples/chain.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/text.h"

static char *spell(const struct namer *namer, uint64_t inside, uint64_t shown)
{
    const char *name = namer->name(namer->context, inside);
    if (name)
        return text_copy(name);
    return namer->shows_addresses ? text_format("0x%" PRIx64, shown) : text_copy(KEY_UNKNOWN);
}

char *chain_function_key(const struct namer *namer, uint64_t address)
{
    return spell(namer, address, address);
}

char *chain_key(const struct namer *namer, const uint64_t *frames, size_t count)
{
    char *key = NULL;
    /* Whatever the scheduler itself called is the tracer. */
    for (bool in_scheduler = false; count && !in_scheduler; count--) {
        /* A call may be its function's last instruction, and so return into the next. */
        SCOPED(scoped_free) char *name = spell(namer, frames[count - 1] - 1, frames[count - 1]);
        text_join(&key, CHAIN_SEPARATOR, "%s", name);
        in_scheduler = strcmp(name, "__schedule") == 0;
    }
    return key ? key : text_copy(KEY_UNKNOWN);
}

bool chain_waits_for_io(const char *key)
{
    return strstr(key, CHAIN_SEPARATOR "io_schedule") ||
           strstr(key, CHAIN_SEPARATOR "mutex_lock_io");
}
