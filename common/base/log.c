#include "common/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/memory.h"
#include "common/base/text.h"

void log_line(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    SCOPED(scoped_free) char *line = text_printable(message, text_locale_repertoire());
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
