/* The archive. Nothing here is particular to SQLite, which the sqlite_*.c files put behind it.
 * Calls block. One thread at a time may use the store, and each other thread has its own view. */
#pragma once

#include "aggregator/store/block.h"

struct store;

/* Creates the folder and the archive if need be. Fails if another process has them open, or if
 * the archive is foreign or of a newer format, which it then leaves as it is. */
struct store *store_open(const char *folder, struct error *error);
/* Close the views first. */
void store_close(struct store *store);

enum change_kind {
    /* Adds those of an agent's intervals that are new. One that overlaps imported data in time is
     * noted as received and left out, since its exits are counted already. */
    CHANGE_ADD,
    /* Keeps a block of an import out of sight. */
    CHANGE_STAGE,
    /* Adds all that the import staged, or nothing if a new interval overlaps another run's. */
    CHANGE_PUBLISH,
    /* Forgets what the import staged. Opening the store does that too. */
    CHANGE_DISCARD,
};

struct change {
    enum change_kind kind;
    uint64_t import;    /* the caller's number for it, not used twice while the store is open */
    struct block block; /* to add or stage */

    /* Results of CHANGE_PUBLISH. */
    char *refusal;              /* why nothing was added, or NULL */
    Wire__ImportedHost **hosts; /* a growable array */
};

void change_clear(struct change *change);

/* Applies the changes in order and makes them durable. If it fails, it may be tried again. */
bool store_commit(struct store *store, struct change *const *changes, size_t count,
                  struct error *error);

struct stored_host {
    Wire__Host *facts; /* the latest */
    int64_t first_ns;  /* the start of its first interval */
    int64_t last_ns;   /* the end of its last */
    bool has_agent;    /* if not, all its data was imported */
};

struct store_scan {
    const char *const *hosts; /* NULL for all */
    size_t host_count;
    int64_t since_ns;
    int64_t until_ns;
    interval_visitor *visit;
    /* Asked often. Returning false, with the error set, stops the scan. */
    bool (*may_go_on)(void *context, struct error *error);
    void *context;
};

struct store_view;

struct store_view *store_view_open(const struct store *store, struct error *error);
void store_view_close(struct store_view *view);

/* Points `*hosts` at a growable array in order of name, which is valid until the next call. */
bool store_view_hosts(struct store_view *view, const struct stored_host **hosts,
                      struct error *error);
/* Visits the guests that ever had this name or UUID. With NULL it visits all.
 * Only the name and the UUID are set. */
typedef void guest_visitor(void *context, const Wire__Guest *guest);
bool store_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                       void *context, struct error *error);
/* Visits every interval that overlaps the window, block by block in order of their starts. In
 * place of a damaged block comes one interval that declares a gap. */
bool store_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error);
