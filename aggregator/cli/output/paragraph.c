#include "aggregator/cli/output/paragraph.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/base/memory.h"

enum { NARROWEST_ROOM = 40, NARROWEST_LINE = 2 /* the widest character */ };

size_t paragraph_room(void)
{
    const char *typed = getenv("COLUMNS");
    size_t room = typed ? strtoul(typed, NULL, 10) : 0;
    struct winsize size;
    if (!room && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        room = size.ws_col;
    return room ? MAX(room, NARROWEST_ROOM) : SIZE_MAX;
}

/* In bytes. The first `label` of them, which the further lines hang under, are not broken. */
static size_t line_length(const char *text, size_t room, size_t label, size_t next_room)
{
    size_t length = text_prefix_for_width(text, room);
    const char *space = text[length] ? memrchr(text, ' ', length + 1) : NULL;
    if (!space || space <= text + label ||
        strcspn(space + 1, " ") > text_prefix_for_width(space + 1, next_room))
        return length;
    return (size_t)(space - text);
}

char **paragraph_lines(const char *text, size_t width, size_t indent)
{
    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    width = MAX(width, indent + NARROWEST_LINE);
    const char *rest = printable;
    char **lines = NULL;
    do {
        size_t margin = lines ? indent : 0;
        size_t length = line_length(rest, width - margin, indent - margin, width - indent);
        arrput(lines, text_format("%*s%.*s", (int)margin, "", (int)length, rest));
        rest += length + strspn(rest + length, " ");
    } while (*rest);
    return lines;
}

void paragraph_put(FILE *out, size_t indent, char *text)
{
    SCOPED(text_free_all) char **lines = paragraph_lines(text, paragraph_room(), indent);
    array_each(line, lines)
        fprintf(out, "%s\n", *line);
    free(text);
}
