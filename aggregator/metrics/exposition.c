#include "aggregator/metrics/exposition.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "aggregator/metrics/families.h"

enum { PIECE_BYTES = 64 << 10, GZIP_WINDOW_BITS = 15 + 16, GZIP_MEMORY_LEVEL = 8, DECIMALS = 9 };

struct exposition {
    struct snapshot snapshot;
    const struct family *family;
    size_t next_entity;
    bool has_heading;

    uint8_t *text;
    size_t consumed;
    bool gzip;
    z_stream deflater;
};

static void put(uint8_t **text, const char *part)
{
    buffer_append(text, part, strlen(part));
}

/* Writes backwards from `end`. */
static char *digits_before(char *end, uint64_t number, int least)
{
    for (int count = 0; number || count < least; count++, number /= 10)
        *--end = (char)('0' + number % 10);
    return end;
}

/* To the nanosecond. A scrape has too many figures for printf. */
static void put_figure(uint8_t **text, double figure)
{
    char buffer[48];
    if (fabs(figure) >= 0x1p63) {
        snprintf(buffer, sizeof buffer, "%.17g", figure);
        put(text, buffer);
        return;
    }
    uint64_t whole = (uint64_t)fabs(figure);
    uint64_t fraction = (uint64_t)llround((fabs(figure) - (double)whole) * 1e9);
    whole += fraction / 1000000000;
    fraction %= 1000000000;
    char *end = buffer + sizeof buffer;
    char *start = end;
    if (fraction) {
        int decimals = DECIMALS;
        for (; fraction % 10 == 0; fraction /= 10)
            decimals--;
        start = digits_before(start, fraction, decimals);
        *--start = '.';
    }
    start = digits_before(start, whole, 1);
    if (figure < 0)
        *--start = '-';
    buffer_append(text, start, end - start);
}

static bool ends_with(const char *name, const char *suffix)
{
    return strcmp(strrchr(name, '_'), suffix) == 0;
}

static void put_series(struct exposition *exposition, const char *labels, const char *more_labels,
                       double figure)
{
    const struct family *family = exposition->family;
    uint8_t **text = &exposition->text;
    if (!exposition->has_heading) {
        const char *type = ends_with(family->name, "_total") ? " counter\n" : " gauge\n";
        const char *parts[] = {"# HELP ",   family->name, " ", family->help,
                               "\n# TYPE ", family->name, type};
        for (size_t index = 0; index < LENGTH(parts); index++)
            put(text, parts[index]);
        exposition->has_heading = true;
    }
    put(text, family->name);
    if (*labels || *more_labels) {
        arrput(*text, '{');
        put(text, labels);
        if (*labels && *more_labels)
            arrput(*text, ',');
        put(text, more_labels);
        arrput(*text, '}');
    }
    arrput(*text, ' ');
    put_figure(text, figure);
    arrput(*text, '\n');
}

static void put_entity(struct exposition *exposition, const struct entity *entity)
{
    const struct family *family = exposition->family;
    const struct dimension *dimension = family->dimension;
    if (ends_with(family->name, "_info")) {
        put_series(exposition, entity->labels, entity->facts, 1);
        return;
    }
    const double *figures = entity->figures + family->offset / sizeof *figures;
    for (size_t index = 0; index < (dimension ? dimension->count : 1); index++) {
        if (!isfinite(figures[index]))
            continue;
        char label[64] = "";
        if (dimension) /* its words are our own: short, and with nothing to escape */
            stpcpy(stpcpy(stpcpy(stpcpy(label, dimension->label), "=\""),
                          dimension->words ? dimension->words[index]
                                           : dimension->word(dimension->first + index)),
                   "\"");
        put_series(exposition, entity->labels, label, figures[index]);
    }
}

/* The text that is not read yet, which is empty only at the end. */
static struct bytes pending_text(struct exposition *exposition)
{
    if (exposition->consumed == arrlenu(exposition->text)) {
        array_reset(exposition->text);
        exposition->consumed = 0;
    }
    while (!exposition->consumed && exposition->family->name &&
           arrlenu(exposition->text) < PIECE_BYTES) {
        struct entity **entities = exposition->snapshot.entities[exposition->family->scope];
        if (exposition->next_entity < arrlenu(entities)) {
            put_entity(exposition, entities[exposition->next_entity++]);
            continue;
        }
        exposition->family++;
        exposition->next_entity = 0;
        exposition->has_heading = false;
    }
    return (struct bytes){exposition->text + exposition->consumed,
                          arrlenu(exposition->text) - exposition->consumed};
}

size_t exposition_read(struct exposition *exposition, uint8_t *output, size_t room)
{
    if (!exposition->gzip) {
        struct bytes text = pending_text(exposition);
        size_t size = MIN(text.size, room);
        memcpy(output, text.data, size);
        exposition->consumed += size;
        return size;
    }
    z_stream *deflater = &exposition->deflater;
    deflater->next_out = output;
    deflater->avail_out = room;
    for (int status = Z_OK; status == Z_OK && deflater->avail_out;) {
        struct bytes text = pending_text(exposition);
        deflater->next_in = (uint8_t *)text.data;
        deflater->avail_in = text.size;
        status = deflate(deflater, text.size ? Z_NO_FLUSH : Z_FINISH);
        exposition->consumed += text.size - deflater->avail_in;
    }
    return room - deflater->avail_out;
}

struct exposition *exposition_new(struct snapshot snapshot, bool gzip)
{
    struct exposition *exposition = NEW(struct exposition);
    *exposition = (struct exposition){.snapshot = snapshot, .family = families, .gzip = gzip};
    arrsetcap(exposition->text, PIECE_BYTES);
    if (gzip && deflateInit2(&exposition->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
                             GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* out of memory */
    return exposition;
}

void exposition_free(struct exposition *exposition)
{
    if (!exposition)
        return;
    if (exposition->gzip)
        deflateEnd(&exposition->deflater);
    snapshot_clear(&exposition->snapshot);
    arrfree(exposition->text);
    free(exposition);
}
