/* The one error convention. A function that can fail returns false or NULL and fills in the
 * caller's `struct error`. Each caller that knows more puts its context in front. */
#pragma once

#include <stdbool.h>

struct error {
    bool wrong_call; /* the command line is at fault, so the exit status is 2 */
    int code;        /* errno, where the system gave one */
    int status;      /* if set, the exit status; the command has given its own message */
    char message[1024];
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Appends the text of errno, and keeps its number. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_set_wrong_call(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Turns the message into "CONTEXT: message". */
void error_add_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* The same as expressions that are false, for `return FAIL(error, ...)`. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)
#define FAIL_WRONG_CALL(...) (error_set_wrong_call(__VA_ARGS__), false)
#define FAIL_CONTEXT(...) (error_add_context(__VA_ARGS__), false)

/* Logs the message and returns the exit status that it calls for. */
int error_report(const struct error *error);
