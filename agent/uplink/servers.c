#include "agent/uplink/servers.h"

#include <openssl/sha.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/text.h"

/* What made one aggregator refuse a host takes some seconds to reach the others. */
enum { REFUSALS_BEFORE_MOVING = 8 };

bool servers_parse(const char *text, void *field, struct error *error)
{
    struct servers *servers = field;
    *servers = (struct servers){0};
    SCOPED(scoped_free) char *copy = text_copy(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        item += strspn(item, " \t");
        for (size_t length = strlen(item); length && strchr(" \t", item[length - 1]);)
            item[--length] = 0;
        if (servers->count == LIMIT_SERVERS)
            return FAIL_WRONG_CALL(error, "it names more than the limit of %d servers",
                                   LIMIT_SERVERS);
        if (!address_parse(item, &servers->all[servers->count++], error))
            return false;
    }
    return true;
}

static void weigh(const struct address *server, const char *host, uint8_t *digest)
{
    SCOPED(scoped_free) char *pair = text_format("%s %s", host, server->text);
    SHA256((const uint8_t *)pair, strlen(pair), digest);
}

static int compare_servers(const void *left, const void *right, void *host)
{
    uint8_t digests[2][SHA256_DIGEST_LENGTH];
    weigh(left, host, digests[0]);
    weigh(right, host, digests[1]);
    return memcmp(digests[0], digests[1], SHA256_DIGEST_LENGTH);
}

void servers_rank(struct servers *servers, const char *host)
{
    qsort_r(servers->all, servers->count, sizeof *servers->all, compare_servers, (void *)host);
    servers->current = servers->refusals = 0;
}

bool servers_match(const struct servers *left, const struct servers *right)
{
    for (size_t index = 0; index < left->count; index++)
        if (strcmp(left->all[index].text, right->all[index].text) != 0)
            return false;
    return left->count == right->count;
}

void servers_move_on(struct servers *servers, bool was_refused)
{
    if (was_refused && ++servers->refusals < REFUSALS_BEFORE_MOVING)
        return;
    servers->refusals = 0;
    servers->current = (servers->current + 1) % servers->count;
}
