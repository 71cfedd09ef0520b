#include "common/base/text.h"

#include <ctype.h>
#include <langinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#include "common/base/memory.h"

enum { COMPARED_LENGTH = 128 };

__attribute__((format(printf, 2, 0))) static void append(char **text, const char *format,
                                                         va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t length = *text ? strlen(*text) : 0;
    size_t room = vsnprintf(NULL, 0, format, arguments) + 1;
    *text = memory_resize(*text, length + room);
    vsnprintf(*text + length, room, format, again);
    va_end(again);
}

char *text_lower(const char *text, size_t length)
{
    char *lower = text_format("%.*s", (int)length, text);
    for (char *letter = lower; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    return lower;
}

void text_append(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

void text_join(char **text, const char *joint, const char *format, ...)
{
    if (*text)
        text_append(text, "%s", joint);
    va_list arguments;
    va_start(arguments, format);
    append(text, format, arguments);
    va_end(arguments);
}

void text_replace(char **place, const char *text)
{
    char *copy = text ? text_copy(text) : NULL;
    free(*place);
    *place = copy;
}

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    append(&text, format, arguments);
    va_end(arguments);
    return text;
}

char *text_copy(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(memory_resize(NULL, size), text, size);
}

/* Decodes the character at `*text` and steps over it. */
static ucs4_t next_character(const char **text)
{
    ucs4_t character;
    *text += u8_mbtouc(&character, (const uint8_t *)*text, strnlen(*text, 4));
    return character;
}

char **text_split(const char *text, const char *separators)
{
    char **words = NULL;
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        arrput(words, text_format("%.*s", (int)length, text));
        text += length;
    }
    return words;
}

void text_free_all(char ***texts)
{
    array_each(text, *texts)
        free(*text);
    arrfree(*texts);
}

char *text_utf8(const char *text, size_t limit)
{
    size_t room = MIN(limit, 3 * strlen(text));
    uint8_t *result = memory_zeroed(room + 1, 1);
    for (size_t length = 0; *text;) {
        int size = u8_uctomb(result + length, next_character(&text), (int)(room - length));
        if (size < 0)
            break;
        length += size;
    }
    return (char *)result;
}

char *text_of_file(const void *data, size_t size)
{
    bool is_wide = size >= 2 && memcmp(data, "\xff\xfe", 2) == 0;
    SCOPED(scoped_free) uint8_t *narrow = is_wide ? u16_to_u8(data, size / 2, NULL, &size) : NULL;
    const char *text = narrow ?: data;
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return text_format("%.*s", (int)(size - mark), size ? text + mark : "");
}

enum repertoire text_locale_repertoire(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? REPERTOIRE_UNICODE : REPERTOIRE_ASCII;
}

static bool is_printable(ucs4_t character, enum repertoire repertoire)
{
    if (character < 0x80)
        return character >= 0x20 && character < 0x7f;
    return repertoire == REPERTOIRE_UNICODE && uc_is_print(character) &&
           !uc_is_general_category(character, UC_FORMAT);
}

char *text_printable(const char *text, enum repertoire repertoire)
{
    /* The worst case is one invalid byte, which becomes \ufffd. */
    char *result = memory_zeroed(6 * strlen(text) + 1, 1);
    for (char *end = result; *text;) {
        ucs4_t character = next_character(&text);
        if (is_printable(character, repertoire))
            end += u8_uctomb((uint8_t *)end, character, 4);
        else if (character < 0x80)
            end += sprintf(end, "\\x%02x", character);
        else if (character <= 0xffff)
            end += sprintf(end, "\\u%04x", character);
        else
            end += sprintf(end, "\\U%08x", character);
    }
    return result;
}

size_t text_width(const char *printable)
{
    return u8_strwidth((const uint8_t *)printable, "UTF-8");
}

size_t text_prefix_for_width(const char *printable, size_t width)
{
    const char *end = printable;
    size_t used = 0;
    for (const char *next = end; *next; end = next) {
        int columns = uc_width(next_character(&next), "UTF-8");
        used += MAX(columns, 0);
        if (used > width)
            break;
    }
    return end - printable;
}

static bool same_letter(char left, char right)
{
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

static unsigned edit_distance(const char *left, const char *right)
{
    size_t width = strnlen(right, COMPARED_LENGTH);
    unsigned costs[COMPARED_LENGTH + 1];
    for (size_t column = 0; column <= width; column++)
        costs[column] = column;
    for (size_t line = 0; line < COMPARED_LENGTH && left[line]; line++) {
        unsigned diagonal = costs[0]++;
        for (size_t column = 1; column <= width; column++) {
            unsigned replaced = diagonal + !same_letter(left[line], right[column - 1]);
            diagonal = costs[column];
            costs[column] = MIN(replaced, MIN(costs[column], costs[column - 1]) + 1);
        }
    }
    return costs[width];
}

unsigned text_nearness(const char *typed, const char *candidate)
{
    unsigned distance = edit_distance(typed, candidate);
    bool near = distance <= MAX(2, strlen(typed) / 3) || strcasestr(candidate, typed);
    return near ? distance : TEXT_FAR;
}

const char *text_nearer(const char *typed, const char *nearest, const char *candidate)
{
    unsigned best = nearest ? text_nearness(typed, nearest) : TEXT_FAR;
    return text_nearness(typed, candidate) < best ? candidate : nearest;
}
