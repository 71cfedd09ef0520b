#include "aggregator/server/exporters.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/store/sharing.h"
#include "common/base/message_literal.h"
#include "common/model/message.h"

/* When a host last left this aggregator, and any other. Zero is never. */
struct departure {
    int64_t own_ns;
    int64_t others_ns;
};

static struct departure *departure_of(struct exporters *exporters, const char *host)
{
    uint32_t number = intern_table_add_text(&exporters->hosts, host);
    if (number == arrlenu(exporters->departures))
        arrput(exporters->departures, (struct departure){0});
    return &exporters->departures[number];
}

/* It has left here since, whatever another aggregator's clock said. */
void exporters_note_departure(struct exporters *exporters, const char *host, int64_t now_ns)
{
    struct departure *departure = departure_of(exporters, host);
    departure->own_ns = MAX(now_ns, departure->others_ns + 1);
}

void exporters_tell(const struct exporters *exporters, uint8_t **peer_status)
{
    if (!exporters->own)
        return;
    message_pack(MESSAGE(PeerStatus, peer_status, .exporter = exporters->own), peer_status);
    array_each(departure, exporters->departures) {
        char *host = (char *)intern_table_key(&exporters->hosts, departure - exporters->departures);
        Wire__Departure *left =
            MESSAGE(Departure, departure, .host = host, .time_ns = departure->own_ns);
        if (departure->own_ns > departure->others_ns)
            message_pack(MESSAGE(PeerStatus, peer_status, .departures = &left, .n_departures = 1),
                         peer_status);
    }
}

void exporters_forget_others(struct exporters *exporters)
{
    array_reset(exporters->others);
    array_each(departure, exporters->departures)
        departure->others_ns = 0;
}

void exporters_hear(struct exporters *exporters, const Wire__PeerStatus *peer_status)
{
    if (peer_status->exporter)
        arrput(exporters->others, peer_status->exporter);
    for (size_t index = 0; index < peer_status->n_departures; index++) {
        struct departure *departure = departure_of(exporters, peer_status->departures[index]->host);
        departure->others_ns = MAX(departure->others_ns, peer_status->departures[index]->time_ns);
    }
}

bool exporters_is_own(const struct exporters *exporters, const char *host)
{
    uint32_t number = intern_table_find(&exporters->hosts, host, strlen(host));
    struct departure last =
        number == INTERN_TABLE_MISSING ? (struct departure){0} : exporters->departures[number];
    if (last.own_ns || last.others_ns)
        return last.own_ns >= last.others_ns;
    return sharing_is_own(exporters->own, exporters->others,
                          libdeflate_crc32(0, host, strlen(host)));
}

void exporters_clear(struct exporters *exporters)
{
    arrfree(exporters->others);
    intern_table_clear(&exporters->hosts);
    arrfree(exporters->departures);
}
