/* What a row stands for, and the facts and gauges of its host or guest. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "aggregator/query/meaning.h"
#include "aggregator/query/table.h"
#include "common/base/text.h"
#include "common/model/message.h"

static char *copy_known(const char *text)
{
    return text && *text ? text_copy(text) : NULL;
}

void row_set_origin(Wire__Row *row, unsigned traits)
{
    if (traits & REPLAYED)
        text_append(&row->origin, "replayed");
    if (traits & GENERATED)
        text_append(&row->origin, "%sgenerated", row->origin ? "," : "");
}

static void add_label(Wire__Row *row, const char *name, const char *value)
{
    if (!value || label_find(row->labels, row->n_labels, name))
        return;
    Wire__Label label = WIRE__LABEL__INIT;
    label.name = (char *)name;
    label.value = (char *)value;
    row->labels = memory_resize(row->labels, (row->n_labels + 1) * sizeof *row->labels);
    row->labels[row->n_labels++] = message_copy(&label);
}

static void add_labels(Wire__Row *row, Wire__Label *const *labels, size_t count)
{
    for (size_t index = 0; index < count; index++)
        add_label(row, labels[index]->name, labels[index]->value);
}

static uint64_t count_declared(const struct host *host, Wire__Gap__Kind kind)
{
    uint64_t count = 0;
    array_each(span, host->declared[kind])
        count += span->count;
    return count;
}

/* A host that was silent throughout has declared nothing, which is not to have lost nothing. */
static void set_losses(const struct host *host, Wire__Row *row)
{
    row->has_lost_intervals = host->reported != NULL;
    row->has_lost_events = host->reported && !host->facts->is_redacted;
    row->lost_intervals = count_declared(host, WIRE__GAP__KIND__SPOOL_DROPPED) +
                          count_declared(host, WIRE__GAP__KIND__REJECTED) +
                          count_declared(host, WIRE__GAP__KIND__DAMAGED);
    row->lost_events = count_declared(host, WIRE__GAP__KIND__LOST_EVENTS) +
                       count_declared(host, WIRE__GAP__KIND__TABLE_FULL);
}

static void set_host_status(const struct host *host, int64_t now_ns, Wire__Row *row)
{
    const struct host_status *host_status = &host->host_status;
    row->has_lag_ns = host->last_ns > 0;
    row->lag_ns = MAX(now_ns + host_status->interval_offset_ns - host->last_ns, 0);
    row->has_clock_offset_ns = host_status->has_clock_offset;
    row->clock_offset_ns = (double)host_status->clock_offset_ns;
    row->has_spool_bytes = host_status->has_spool;
    row->spool_bytes = host_status->spool_bytes;
    int64_t expires_ns = host_status->certificate_expires_ns;
    row->has_certificate_expires_ns = row->has_certificate_left_ns = expires_ns > 0;
    row->certificate_expires_ns = expires_ns;
    row->certificate_left_ns = MAX(expires_ns - now_ns, 0);
    row->trouble = copy_known(*host_status->clone_address          ? "clone"
                              : host_status->is_revoked            ? "revoked"
                              : expires_ns && expires_ns <= now_ns ? "expired"
                                                                   : NULL);
}

static void set_facts(const struct roster *roster, const struct host *host, Wire__Row *row)
{
    const char *state = host_is_silent(roster, host) ? "silent" : "reporting";
    row->facts = message_copy(host->facts);
    const char *ended = host->host_status.is_forgotten ? "forgotten" : "recorded";
    row->state = text_copy(host->recording_end_ns ? ended : state);
    set_losses(host, row);
    if (host->has_host_status && !host->recording_end_ns && !host->facts->is_redacted)
        set_host_status(host, roster->now_ns, row);
    row->has_last_report_ns = host->last_ns > 0;
    row->last_report_ns = host->last_ns;
    if (host->noted && !host->recording_end_ns)
        row->connection = text_copy(host->connected ? "up" : "down");
    row->capture = copy_known(host->facts->capture);
    row->fallback_reason = copy_known(host->facts->fallback_reason);
    for (size_t index = 0; label_automatic(index); index++)
        add_label(row, label_automatic(index),
                  label_value(host->facts, NULL, label_automatic(index)));
    add_labels(row, host->facts->labels, host->facts->n_labels);
}

static void name_scope(const struct table *table, uint32_t number, Wire__Row *row)
{
    const struct scope_key *key = intern_table_key(&table->scope_keys, number);
    for (size_t index = 0; index < arrlenu(table->labels); index++)
        add_label(row, table->labels[index], roster_text_of(table->roster, key->labels[index]));
    row->has_vcpu = key->vcpu != NONE;
    row->vcpu = key->vcpu;
    if (key->host == NONE)
        return;
    const struct host *host = &table->roster->hosts[key->host];
    row->host = text_copy(host_name(host->facts));
    if (table->wants_facts) {
        set_facts(table->roster, host, row);
        const struct host_coverage *coverage = &table->whole.coverages[key->host];
        row->probes = coverage->running_ns ? probes_describe(~coverage->probes_off) : NULL;
    }
    row->has_is_pool = row->is_pool = table->whole.scopes[number].is_pool;
    if (key->guest == NONE)
        return;
    const struct guest *guest = &table->roster->guests[key->guest];
    row->guest = text_copy(guest->facts->name);
    row->uuid = copy_known(guest->facts->uuid);
    row->has_pid = row->has_incarnation = true;
    row->pid = guest->facts->pid;
    row->incarnation = guest->incarnation;
    if (!table->wants_facts)
        return;
    add_labels(row, guest->facts->labels, guest->facts->n_labels);
    row->has_started_ns = guest->facts->started_ns > 0;
    row->started_ns = guest->facts->started_ns;
    row->setup = guest->facts->setup ? message_copy(guest->facts->setup) : NULL;
    row->tuning = guest->facts->tuning ? message_copy(guest->facts->tuning) : NULL;
    if (guest->facts->idles_in_guest) {
        row->setup = row->setup ?: message_copy(&(Wire__Setup)WIRE__SETUP__INIT);
        row->setup->cpu_pm = WIRE__SWITCH__ON;
    }
}

void table_name_row(const struct table *table, uint32_t group, Wire__Row *row)
{
    const struct group_key *key = intern_table_key(&table->group_keys, group);
    unsigned traits = table->whole.groups[group].traits;
    if (!(table->dimensions & BY_WITHIN_SCOPE))
        traits |= table->whole.scopes[key->scope].traits;
    name_scope(table, key->scope, row);
    row_set_origin(row, traits);

    row->key = copy_known(roster_text_of(table->roster, key->key));
    row->parent = copy_known(roster_text_of(table->roster, key->parent));
    row->leading_key =
        copy_known(roster_text_of(table->roster, table->whole.groups[group].leading_key));
    if (row->key && !(traits & NOT_X86))
        row->meaning = copy_known(meaning_of(table->selection->event, row->key));
    if (key->row_class != NONE)
        row->row_class = copy_known(row_class_name(key->row_class));
    row->has_cpu = key->cpu != NONE;
    row->cpu = key->cpu;
    if (key->peer != NONE) {
        const Wire__Guest *peer = table->roster->guests[key->peer].facts;
        row->peer = text_copy(peer->name);
        row->has_peer_pid = true;
        row->peer_pid = peer->pid;
    }
}
