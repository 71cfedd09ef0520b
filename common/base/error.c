#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/log.h"

/* Writes "FORMAT: cause", or the format alone. The arguments may point into the old message. */
__attribute__((format(printf, 3, 0))) static void compose(struct error *error, const char *cause,
                                                          const char *format, va_list arguments)
{
    char message[sizeof error->message];
    size_t length = vsnprintf(message, sizeof message, format, arguments);
    if (cause) {
        /* A long context, such as a path, yields up to half of the room to the cause. */
        length = MIN(length, sizeof message - sizeof ": " - strnlen(cause, sizeof message / 2));
        snprintf(message + length, sizeof message - length, ": %s", cause);
    }
    memcpy(error->message, message, sizeof message);
}

#define COMPOSE(error, cause, format)                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        compose(error, cause, format, arguments);                                                  \
        va_end(arguments);                                                                         \
    } while (0)

/* The caller's struct may be uninitialized. */
static void classify(struct error *error, bool wrong_call, int code)
{
    error->wrong_call = wrong_call;
    error->code = code;
    error->status = 0;
}

void error_set(struct error *error, const char *format, ...)
{
    classify(error, false, 0);
    COMPOSE(error, NULL, format);
}

void error_set_errno(struct error *error, const char *format, ...)
{
    char cause[128];
    classify(error, false, errno);
    COMPOSE(error, strerror_r(error->code, cause, sizeof cause), format);
}

void error_set_wrong_call(struct error *error, const char *format, ...)
{
    classify(error, true, 0);
    COMPOSE(error, NULL, format);
}

void error_add_context(struct error *error, const char *format, ...)
{
    COMPOSE(error, error->message, format);
}

int error_report(const struct error *error)
{
    if (error->status)
        return error->status;
    log_line("%s", error->message);
    return error->wrong_call ? 2 : 1;
}
