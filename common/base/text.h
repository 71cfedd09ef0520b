/* Strings, and untrusted text on its way to people. The caller frees every returned string. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

char *text_copy(const char *text);
char *text_format(const char *format, ...) PRINTF_LIKE(1);
/* The first `length` bytes, in lower case. */
char *text_lower(const char *text, size_t length);
/* Appends to an allocated string, which may start as NULL. */
void text_append(char **text, const char *format, ...) PRINTF_LIKE(2);
/* The same for an item of a list, which gets the joint in front unless the string is NULL. */
void text_join(char **text, const char *joint, const char *format, ...) PRINTF_LIKE(3);
/* Puts a copy of the text, or NULL, in the place of an allocated string or of NULL. */
void text_replace(char **place, const char *text);
/* A growable array of the words between any of the separators, without empty ones. */
char **text_split(const char *text, const char *separators);
/* Frees a growable array of texts, and each of them. */
void text_free_all(char ***texts);

/* Valid UTF-8 of at most `limit` bytes. Each invalid sequence becomes U+FFFD. */
char *text_utf8(const char *text, size_t limit);
/* A file's text without its byte order mark. PowerShell saves what it redirects as UTF-16. */
char *text_of_file(const void *data, size_t size);

enum repertoire { REPERTOIRE_ASCII, REPERTOIRE_UNICODE };
/* What the locale that setlocale() chose can show. */
enum repertoire text_locale_repertoire(void);

/* Text that is safe on a terminal. Control and formatting characters, and any outside the
 * repertoire, become visible escapes such as \x1b and \u202e. */
char *text_printable(const char *text, enum repertoire repertoire);

/* The terminal columns that printable text takes. */
size_t text_width(const char *printable);
/* The length in bytes of the longest prefix that fits into `width` columns. */
size_t text_prefix_for_width(const char *printable, size_t width);

/* Whether `candidate` is a likely meaning of `typed`: lower is nearer, TEXT_FAR is not near. */
enum { TEXT_FAR = 1000 };
unsigned text_nearness(const char *typed, const char *candidate);
/* Of the nearest candidate so far, or NULL, and one more: the nearer, or NULL if neither is near.
 */
const char *text_nearer(const char *typed, const char *nearest, const char *candidate);
