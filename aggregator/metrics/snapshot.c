#include "aggregator/metrics/snapshot.h"

#include <string.h>

void snapshot_add(struct snapshot *snapshot, enum scope_kind kind, const char *labels,
                  const char *facts, const void *figures, size_t size)
{
    size_t labels_size = strlen(labels ?: "") + 1;
    size_t facts_size = strlen(facts ?: "") + 1;
    struct entity *entity = memory_resize(NULL, sizeof *entity + size + labels_size + facts_size);
    char *texts = mempcpy(entity->figures, figures, size);
    entity->labels = memcpy(texts, labels ?: "", labels_size);
    entity->facts = memcpy(texts + labels_size, facts ?: "", facts_size);
    arrput(snapshot->entities[kind], entity);
}

void snapshot_clear(struct snapshot *snapshot)
{
    for (size_t kind = 0; kind < SCOPE_KINDS; kind++) {
        array_each(entity, snapshot->entities[kind])
            free(*entity);
        arrfree(snapshot->entities[kind]);
    }
}
