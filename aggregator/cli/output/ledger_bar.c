#include "aggregator/cli/output/ledger_bar.h"

#include <math.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/event.h"

const char ledger_bar_glyphs[STATE_COUNT] = {
    [STATE_GUEST] = '#', [STATE_KERNEL] = 'k',  [STATE_VMM] = 'v',  [STATE_POLL] = 'p',
    [STATE_IDLE] = '.',  [STATE_BLOCKED] = 'b', [STATE_WAIT] = 'w',
};

bool ledger_bar_cells(const Wire__Row *row, unsigned width, unsigned cells[STATE_COUNT])
{
    double owed[STATE_COUNT];
    double whole = 0;
    for (unsigned state = 0; state < STATE_COUNT; state++) {
        struct value share = column_value(column_of_state(state), row);
        owed[state] = share.kind == VALUE_NULL ? 0 : fmin(fmax(share.real, 0), 1);
        whole += owed[state];
        cells[state] = 0;
    }
    if (whole <= 0)
        return false;
    for (unsigned state = 0; state < STATE_COUNT; state++)
        owed[state] = owed[state] / whole * width;
    /* Each cell goes to the state that is owed the most. */
    for (unsigned cell = 0; cell < width; cell++) {
        unsigned neediest = 0;
        for (unsigned state = 1; state < STATE_COUNT; state++)
            if (owed[state] > owed[neediest])
                neediest = state;
        owed[neediest]--;
        cells[neediest]++;
    }
    return true;
}

char *ledger_bar_text(const Wire__Row *row, unsigned width)
{
    unsigned cells[STATE_COUNT];
    if (!ledger_bar_cells(row, width, cells))
        return text_copy("-");
    char *bar = memory_zeroed(width + 1, 1);
    char *next = bar;
    for (unsigned state = 0; state < STATE_COUNT; next += cells[state++])
        memset(next, ledger_bar_glyphs[state], cells[state]);
    return bar;
}

char *ledger_bar_legend(void)
{
    char *legend = NULL;
    for (unsigned state = 0; state < STATE_COUNT; state++)
        text_append(&legend, "%s%c %s", state ? "  " : "", ledger_bar_glyphs[state],
                    state_names[state]);
    return legend;
}
