/* The pages that take the place of the table. */
#include "aggregator/cli/top/draw.h"

#include <string.h>

#include "aggregator/cli/detail.h"
#include "aggregator/cli/explain/words.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/ledger_bar.h"
#include "aggregator/cli/screen/pager.h"

enum { HELP_LABEL_WIDTH = 18, MOST_LISTED = 20 };

/* The table of keys, then how to read the screen. */
static void add_help(struct pager *pager, const struct top *top)
{
    for (const struct binding *binding = bindings; binding->act; binding++) {
        SCOPED(scoped_free) char *label = binding_label(binding);
        if (binding->help)
            pager_add(pager, label, STYLE_PLAIN, binding->help);
    }
    const char *const signs[][2] = {
        {"", ""},
        {"! by a row", "it has a finding, which w opens"},
        {"R or G by a row", "replayed or generated data"},
        {"- in a cell", "not known, which is not zero"},
        {"LAST", "the rate, from zero to the row's peak; a blank is a gap"},
        {"VCPU-TIME", BRIEF(ledger_bar_legend())},
    };
    for (size_t index = 0; index < LENGTH(signs); index++)
        pager_add(pager, signs[index][0], STYLE_PLAIN, signs[index][1]);
    array_each(slot, top->layout.slots)
        if (slot->kind == SLOT_CELL && column_is_figure(&slot->column))
            pager_add(pager, slot->column.title, STYLE_PLAIN, slot->column.help);
}

static void add_findings(struct pager *pager, const struct top *top)
{
    const struct examiner *examiner = &top->examiner;
    if (!examiner->diagnosis.scope) {
        pager_add(pager, NULL, STYLE_STRONG, examiner->failure ?: "Looking for findings...");
        return;
    }
    SCOPED(findings_free)
    struct finding *findings = findings_rank(&examiner->diagnosis, examiner_row_has, top->subject);
    SCOPED(scoped_free)
    char *flags = next_command_flags(top->source_options, examiner->argv, examiner->diagnosis.scope,
                                     period_is_whole(&top->period));
    array_each(finding, findings) {
        SCOPED(paragraphs_free) struct paragraph *paragraphs = NULL;
        words_add_finding(&paragraphs, finding, MOST_LISTED, flags);
        array_each(paragraph, paragraphs)
            pager_add(pager, paragraph->label, paragraph->label ? STYLE_PLAIN : STYLE_STRONG,
                      paragraph->text);
        pager_add(pager, NULL, STYLE_PLAIN, "");
    }
    if (!arrlen(findings))
        pager_add(pager, NULL, STYLE_STRONG,
                  "Nothing found here in this window. `kvmfleet explain` says what was checked.");
}

/* An answer from before a failure would pass for the present. */
static void add_detail(struct pager *pager, const struct top *top)
{
    if (top->failure || !top->answer || !top->answer->tables[0]->n_rows) {
        pager_add(pager, NULL, STYLE_WARNING,
                  top->failure
                      ?: top->answer ? "There is nothing to show in this window."
                                     : "Waiting for the answer...");
        return;
    }
    if (top->stale_ns)
        pager_add(pager, NULL, STYLE_ALARM, "STALE: the source has fallen silent.");
    repeated_each(notice, top->answer, notices)
        pager_add(pager, NULL, STYLE_WARNING, notice);
    SCOPED(scoped_free) char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    detail_print(out, top->shows == SHOWS_HOST, top->answer);
    fclose(out);
    for (char *rest = text; rest && *rest;)
        pager_add(pager, NULL, STYLE_PLAIN, strsep(&rest, "\n"));
}

bool pages_draw(struct top *top)
{
    static const struct page {
        const char *title;
        int label_width;
        void (*fill)(struct pager *pager, const struct top *top);
    } pages[] = {
        [SHOWS_HELP] = {"Keys of kvmfleet top", HELP_LABEL_WIDTH, add_help},
        [SHOWS_FINDINGS] = {"Findings", WORDS_LABEL_WIDTH, add_findings},
        [SHOWS_GUEST] = {"Guest", 0, add_detail},
        [SHOWS_HOST] = {"Host", 0, add_detail},
    };
    const struct page *page = &pages[top->shows];
    if (!page->fill)
        return false;
    SCOPED(pager_clear) struct pager pager = {.label_width = page->label_width};
    page->fill(&pager, top);
    pager_draw(&pager, page->title, &top->page_scroll);
    return true;
}
