#include "tests/sim/hooks.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* None of these functions has a context. */
static struct world *served;
static sqlite3_mem_methods usual_memory;

void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_store_view_end(struct store_view *view);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void __wrap_store_view_end(struct store_view *view);
void __wrap_log_line(const char *format, ...) PRINTF_LIKE(1);

/* A failed allocation ends the program, so here it halts the machine. */
static void note_allocation(void)
{
    if (served && served->busy)
        machine_note_allocation(&served->busy->machine);
}

void *__wrap_calloc(size_t count, size_t size)
{
    note_allocation();
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    note_allocation();
    return __real_realloc(memory, size);
}

void __wrap_store_view_end(struct store_view *view)
{
    __real_store_view_end(view);
    centre_interleave(served);
}

void __wrap_log_line(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (served)
        world_trace(served, "log: %s", message);
    else
        fprintf(stderr, "simulation: %s\n", message);
}

static bool is_granted(void)
{
    return !served || !served->busy || machine_grants_sqlite_allocation(&served->busy->machine);
}

static void *allocate(int size)
{
    return is_granted() ? usual_memory.xMalloc(size) : NULL;
}

static void *reallocate(void *memory, int size)
{
    return is_granted() ? usual_memory.xRealloc(memory, size) : NULL;
}

static int forget_ranges(void *context, int action, const char *table, const char *column,
                         const char *database, const char *trigger)
{
    (void)context, (void)column, (void)database, (void)trigger;
    return action == SQLITE_INSERT && strcmp(table, "received") == 0 ? SQLITE_IGNORE : SQLITE_OK;
}

static int break_connection(sqlite3 *connection)
{
    return sqlite3_set_authorizer(connection, forget_ranges, NULL);
}

void hooks_install(bool deduplicates)
{
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &usual_memory);
    sqlite3_mem_methods memory = usual_memory;
    memory.xMalloc = allocate;
    memory.xRealloc = reallocate;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);
    if (!deduplicates)
        sqlite3_auto_extension((void (*)(void))break_connection);
}

void hooks_serve(struct world *world)
{
    served = world;
}
