/* Looks into a file through memory, which spares the copy that read() makes. What can no longer be
 * read, as in a file that has shrunk, shows as zeros and does not end the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { WINDOW_BYTES = 8 << 20 };

/* Puts the window at a multiple of the page size. `*window` starts as NULL, and keeps its address.
 */
bool window_move(const uint8_t **window, int descriptor, off_t offset);
void window_close(const uint8_t **window);
