/* The full-screen mode. Its files call only downwards: screen.c runs and draws it, keys.c
 * changes it and monitor.c feeds it. */
#pragma once

#include "aggregator/cli/stat/options.h"
#include "aggregator/cli/stat/sampler.h"

struct monitor;

/* A line of text that a key asks for. */
struct question {
    const char *title;
    const char *prompt;
    bool lists_guests;
    /* If it fails, the question stays open and shows the error. */
    bool (*answer)(struct monitor *monitor, const char *text, struct error *error);
};

struct monitor {
    uv_loop_t *loop;
    struct stat_options *options; /* the keys change its filter, choice and delay */
    struct terminal *terminal;
    struct sampler *sampler; /* NULL once the data has ended */
    void (*repaint)(void *monitor);
    bool has_failed;
    struct error *error;

    bool has_data;
    struct counts totals;
    struct counts latest;
    int64_t latest_ns; /* how long they took */
    char *host;
    char *origin;
    char *gaps; /* the last that the totals lack */
    bool latest_has_gaps;
    char *notice;

    char *chosen_name; /* what the choice points to, if a key made it */
    bool by_guest;
    bool by_total;
    bool shows_children;
    bool shows_help;
    const struct question *question;
    char *typed; /* NULL while it is empty */
    char *refusal;
};

/* screen.c */
bool monitor_run(uv_loop_t *loop, struct stat_options *options, struct error *error);

/* monitor.c */
bool monitor_start(struct monitor *monitor, struct error *error);
void monitor_quit(void *context);
void monitor_fail(struct monitor *monitor, const struct error *error);
void monitor_clear(struct monitor *monitor);
void monitor_reset(void *context);
bool monitor_set_delay(struct monitor *monitor, uint64_t delay_ns, struct error *error);

/* keys.c */
struct stat_key {
    char letter;
    const char *help;
    /* It does one of these. */
    void (*act)(void *monitor);
    const struct question *question;
    size_t switch_offset; /* of a bool in the monitor, which it turns over */
};
extern const struct stat_key stat_keys[]; /* ends with zeros */
void monitor_press(struct monitor *monitor, int key);
