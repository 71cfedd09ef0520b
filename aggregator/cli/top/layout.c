#include "aggregator/cli/top/layout.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/cli/report.h"
#include "aggregator/cli/top/view.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum {
    FIGURE_WIDTH = 6, /* such as "12.3ms", so that columns keep still as figures change */
    LEAST_NAME_WIDTH = 12,
    LEAST_LEADING_WIDTH = 9,
    LEAST_PICTURE_WIDTH = 10,
    LEAST_STATE_LEDGER_WIDTH = 16,
    BEST_LEDGER_WIDTH = 20,
    BEST_TREND_WIDTH = 30,
    RANK_LEDGER = 2,
    RANK_TREND = 4,
    RANK_PRESET_PICTURES = 8,
    LAST_RANK = 20,
};

/* What a figure needs of the selection. */
enum {
    MOMENTARY = 1 << 0,
    LASTING = 1 << 1,
    HOSTS = 1 << 2,
    KEYS = 1 << 3,
    OWNERS = 1 << 4, /* rows are hosts, guests or vCPUs */
    STATES = 1 << 5,
    COUNTED = 1 << 6,
    TIMED = 1 << 7,
    EXITS = 1 << 8,
    DELAYS = 1 << 9,  /* the event matters for its time more than for its count */
    PEOPLE = 1 << 10, /* scripts have a fixed order of columns, without these */
    PRESET = 1 << 11, /* it has the figures; no other trait of the event applies */
};

/* In the order of the screen. "?" drops a column that is null in every row. Of two rows with one
 * name, the first that applies counts. */
static const struct offer {
    const char *name;
    unsigned needs;
    unsigned rank;
} offers[] = {
    {"state", HOSTS, 1},
    {"guests", HOSTS, 9},
    {"vcpus", HOSTS, 15},
    {"cpu_cores", PRESET | OWNERS, 1},
    {"steal_share", PRESET | OWNERS, 1},
    {"current_rate", COUNTED | MOMENTARY | DELAYS, 6},
    {"current_rate", COUNTED | MOMENTARY, 1},
    {"rate", COUNTED | DELAYS, 9},
    {"rate", COUNTED | LASTING, 1},
    {"rate", COUNTED, 9},
    {"rate_per_vcpu?", EXITS | OWNERS, 7},
    {"rate_per_vcpu?", EXITS, 14},
    {"count", EXITS | OWNERS, 8},
    {"count", COUNTED, 3},
    {"share?", COUNTED | KEYS | DELAYS, 12},
    {"share?", COUNTED | KEYS, 3},
    {"cores?", EXITS, 2},
    {"guest_cores?", EXITS | OWNERS | PEOPLE, 2},
    {"wait_share?", EXITS | OWNERS | PEOPLE, 2},
    {"steal_share?", EXITS | OWNERS | PEOPLE, 18},
    {"blocked_share?", EXITS | OWNERS | PEOPLE, 16},
    {"poll_cores?", EXITS | OWNERS | PEOPLE, 17},
    {"time_ns?", DELAYS, 1},
    {"time_ns?", TIMED, 8},
    {"time_share?", DELAYS, 3},
    {"time_share?", TIMED | KEYS, 10},
    {"min_ns?", COUNTED | TIMED | KEYS, 17},
    {"mean_ns?", COUNTED | TIMED | KEYS, 16},
    {"p50_ns?", COUNTED | TIMED, 10},
    {"p99_ns?", COUNTED | TIMED, 5},
    {"max_ns?", COUNTED | DELAYS, 3},
    {"max_ns?", COUNTED | TIMED | KEYS, 11},
    {"latency_mean_ns?", DELAYS, 7},
    {"latency_max_ns?", DELAYS, 7},
    {"leading_key?", COUNTED, 3},
    {"guest_share", STATES | OWNERS, 2},
    {"kernel_share", STATES | OWNERS, 3},
    {"vmm_share", STATES | OWNERS, 4},
    {"poll_share", STATES | OWNERS, 6},
    {"idle_share", STATES | OWNERS, 2},
    {"blocked_share", STATES | OWNERS, 5},
    {"wait_share", STATES | OWNERS, 2},
};

/* Columns that say what a row is come before all figures, but for these. */
static const struct offer asides[] = {
    {"meaning", 0, 1},   {"origin", 0, 12},        {"pid", 0, 15},     {"peer", 0, 19},
    {"peer_pid", 0, 18}, {"presence", LASTING, 1}, {"presence", 0, 9}, {"unmeasured", 0, 1},
};

static unsigned traits_of(const Wire__Selection *selection, const struct preset *preset,
                          bool is_momentary)
{
    enum event event = selection->event;
    unsigned traits = PEOPLE | (is_momentary ? MOMENTARY : LASTING) |
                      (selection_lists_hosts(selection) ? HOSTS : 0) |
                      (selection_lists_keys(selection) ? KEYS : OWNERS);
    if (preset)
        return traits | PRESET;
    return traits | (event == EVENT_STATE ? STATES : COUNTED) |
           (event_kinds[event].timed_by ? TIMED : 0) | (event == EVENT_VMEXIT ? EXITS : 0) |
           (event_kind(event)->is_delay ? DELAYS : 0);
}

static const char *preset_figures(const Wire__Selection *selection, const struct preset *preset)
{
    return !preset                                     ? ""
           : selection_has_overview(selection, preset) ? preset->overview
                                                       : preset->figures;
}

char *layout_figures(const Wire__Selection *selection, const struct preset *preset,
                     bool is_momentary, enum format format)
{
    unsigned traits = format == FORMAT_TABLE ? traits_of(selection, preset, is_momentary)
                                             : traits_of(selection, preset, true) & ~PEOPLE;
    char *list = text_copy("");
    for (const struct offer *offer = offers; offer < offers + LENGTH(offers); offer++)
        if (!(offer->needs & ~traits))
            text_append(&list, "%s,", offer->name);
    text_append(&list, "%s,", preset_figures(selection, preset));
    return list;
}

static bool entry_names(const char *entry, const char *name)
{
    return strcspn(entry, "?=") == strlen(name) && strncmp(entry, name, strlen(name)) == 0;
}

/* A preset lists its figures by their worth. */
static unsigned rank_in_list(const char *list, const char *name)
{
    SCOPED(text_free_all) char **entries = text_split(list, ",");
    array_each(entry, entries)
        if (entry_names(*entry, name))
            return 2 + entry - entries;
    return 0;
}

static unsigned rank_among(const struct offer *table, size_t count, const char *name,
                           unsigned traits)
{
    for (const struct offer *offer = table; offer < table + count; offer++)
        if (!(offer->needs & ~traits) && entry_names(offer->name, name))
            return offer->rank;
    return 0;
}

bool layout_sorts_by(const Wire__Selection *selection, const struct column *column)
{
    const struct column *sort = column_named(selection->sort);
    return sort ? strcmp(sort->name, column->name) == 0
                : strcasecmp(selection->sort, column->title) == 0;
}

char *layout_cell(const struct column *column, const Wire__Row *row)
{
    SCOPED(line_clear) struct line line = {0};
    return field_text(listing_add_cell(&line, column, row));
}

/* The path says it already. */
static bool is_pinned(const Wire__Selection *selection, const char *name)
{
    const Wire__Pin *pin = selection->pin;
    bool is_of_guest = strcmp(name, "guest") == 0 || strcmp(name, "pid") == 0;
    bool is_of_key = strcmp(name, "key") == 0 || strcmp(name, "meaning") == 0;
    if (selection->n_by == 1 && report_groups_by(selection, name))
        return false;
    return (*pin->host && strcmp(name, "host") == 0) || (pin->incarnation && is_of_guest) ||
           (*pin->key && is_of_key);
}

static struct slot measure(const struct column *column, const Wire__Table *table, bool is_sorted,
                           int screen_width)
{
    size_t title_width = strlen(column->title) + is_sorted;
    size_t width =
        MAX(title_width,
            column_is_figure(column) && !unit_kinds[column->unit].is_exact ? FIGURE_WIDTH : 0);
    bool is_name = column_is_text(column);
    repeated_each(row, table, rows) {
        SCOPED(scoped_free) char *text = layout_cell(column, row);
        width = MAX(width, text_width(text));
    }
    bool is_long = strcmp(column->name, "key") == 0 || strcmp(column->name, "meaning") == 0;
    int least = MAX(LEAST_NAME_WIDTH, is_long ? screen_width * 2 / 5 : screen_width / 6);
    least = column->need == NEEDS_LEADING_KEY ? LEAST_LEADING_WIDTH : least;
    return (struct slot){.column = *column,
                         .least_width = is_name ? MIN((int)width, least) : (int)width,
                         .best_width = (int)width};
}

static void add_cells(struct layout *layout, struct listing listing, const struct preset *preset,
                      bool is_momentary, int width)
{
    const Wire__Selection *selection = listing.selection;
    SCOPED(scoped_free)
    char *figures = layout_figures(selection, preset, is_momentary, FORMAT_TABLE);
    char **hidden = listing.choice ? listing.choice->hidden : NULL;
    array_each(name, hidden)
        text_append(&figures, "-%s,", *name);
    listing.columns = figures;
    layout->sheet = listing_sheet(&listing, FORMAT_TABLE);
    const struct field *fields = sheet_row(&layout->sheet, SHEET_BLANK);
    unsigned traits = traits_of(selection, preset, is_momentary);
    array_each(field, fields) {
        const struct column *column = &field->column;
        if (is_pinned(selection, column->name))
            continue;
        bool is_sorted = layout_sorts_by(selection, column);
        struct slot slot = measure(column, listing.table, is_sorted, width);
        if (!is_sorted && !report_groups_by(selection, column->name) &&
            !(field->style & FIELD_CHOSEN))
            slot.rank = rank_among(offers, LENGTH(offers), column->name, traits) ?:
                        rank_among(asides, LENGTH(asides), column->name, traits) ?: rank_in_list(preset_figures(selection, preset), column->name);
        slot.is_right = field->style & FIELD_RIGHT;
        arrput(layout->slots, slot);
    }
}

static void add_pictures(struct layout *layout, const Wire__Selection *selection,
                         const Wire__Table *table, const struct preset *preset)
{
    bool is_state = selection->event == EVENT_STATE;
    if (!selection_lists_keys(selection) && table->total->has_guest_share)
        arrput(layout->slots, ((struct slot){.kind = SLOT_LEDGER,
                                             .least_width = is_state ? LEAST_STATE_LEDGER_WIDTH
                                                                     : LEAST_PICTURE_WIDTH,
                                             .best_width = BEST_LEDGER_WIDTH * (is_state ? 3 : 1),
                                             .rank = is_state ? 1
                                                     : preset ? RANK_PRESET_PICTURES
                                                              : RANK_LEDGER}));
    if (selection->series_seconds > 1 || selection->n_metrics)
        arrput(layout->slots, ((struct slot){.kind = SLOT_TREND,
                                             .least_width = LEAST_PICTURE_WIDTH,
                                             .best_width = BEST_TREND_WIDTH,
                                             .is_right = true,
                                             .rank = preset ? RANK_PRESET_PICTURES : RANK_TREND}));
}

/* Takes what room is lacking from the widest names. Returns the room that is left. */
static int squeeze(struct layout *layout, int room)
{
    while (room < 0) {
        struct slot *widest = NULL;
        array_each(slot, layout->slots)
            if (column_is_text(&slot->column) && slot->width > (widest ? widest->width : 4))
                widest = slot;
        if (!widest)
            break;
        widest->width--;
        room++;
    }
    return room;
}

/* Widens the slots in turn, names before pictures. Returns the room that is left. */
static int widen(struct layout *layout, int room, bool pictures)
{
    for (int before = 0; room != before;) {
        before = room;
        array_each(slot, layout->slots)
            if (room > 0 && slot->width && slot->width < slot->best_width &&
                (slot->kind != SLOT_CELL) == pictures) {
                slot->width++;
                room--;
            }
    }
    return room;
}

void layout_arrange(struct layout *layout, struct listing listing, const struct preset *preset,
                    bool is_momentary, int width)
{
    layout_clear(layout);
    add_cells(layout, listing, preset, is_momentary, width);
    add_pictures(layout, listing.selection, listing.table, preset);
    /* Each slot has a space before it. */
    int room = width - LAYOUT_GUTTER;
    for (unsigned rank = 0; rank <= LAST_RANK; rank++) {
        array_each(slot, layout->slots)
            if (slot->rank == rank && (!rank || slot->least_width < room)) {
                slot->width = slot->least_width;
                room -= slot->width + 1;
            }
        room = squeeze(layout, room);
    }
    widen(layout, widen(layout, room, false), true);
}

void layout_clear(struct layout *layout)
{
    arrfree(layout->slots);
    sheet_clear(&layout->sheet);
    *layout = (struct layout){0};
}
