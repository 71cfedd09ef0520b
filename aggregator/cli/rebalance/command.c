/* `kvmfleet rebalance`. survey.c asks for each host's load by step, and then for the guests of the
 * domains that have a host to relieve or drain. guests.c works out each guest's demand, and each
 * host's load with the guests that it has now. domain.c hands those to the planner of
 * analysis/placement, and print.c shows its moves. Nothing is ever moved.
 *
 * It fails if the source does, if no host has data in the window, or if an option names a host or
 * guest that is not there. That no move helps, or that a guest fits nowhere, is an answer. */
#include "aggregator/cli/commands.h"
#include "aggregator/cli/fleet_window.h"
#include "aggregator/cli/rebalance/plan.h"
#include "common/base/text.h"
#include "common/model/message.h"

static void host_clear(struct plan_host *host)
{
    array_each(stay, host->stays) {
        free(stay->running);
        free(stay->waiting);
    }
    arrfree(host->stays);
    free(host->demand);
    free(host->steal);
    free(host->measured_bytes);
}

static void plan_clear(struct rebalance_plan *plan)
{
    rebalance_start_over(plan);
    array_each(host, plan->hosts)
        host_clear(host);
    array_each(answer, plan->answers)
        message_free(*answer);
    arrfree(plan->hosts);
    arrfree(plan->answers);
    arrfree(plan->gaps.gaps);
    arrfree(plan->drain);
    arrfree(plan->keep);
    arrfree(plan->apart);
    text_free_all(&plan->by);
    intern_table_clear(&plan->domains);
    query_options_clear(&plan->options);
}

static bool check(const struct rebalance_plan *plan, struct error *error)
{
    const struct query_options *options = &plan->options;
    if (!fleet_window_check(options, "rebalance", error))
        return false;
    if (*options->selection.sort || options->selection.reverse)
        return FAIL_WRONG_CALL(error, "the moves come in the order in which to make them, "
                                      "and cannot be sorted");
    return rebalance_check_columns(plan, error);
}

#define AT(field) .offset = offsetof(struct rebalance_plan, field)

bool rebalance_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"by", "LABEL,...", "guests move among hosts that share these labels (cluster)",
         option_words, AT(by)},
        {"drain", "HOST", "plan to move every guest off this host; may be repeated", option_texts,
         AT(drain)},
        {"keep", "GUEST", "never move this guest; may be repeated", option_texts, AT(keep)},
        {"apart", "GUEST,...", "never bring two of these together; may be repeated", option_texts,
         AT(apart)},
        {"steal", "SHARE", "the part of a host's demand that may wait for a CPU (5%)", option_share,
         AT(rules.steal)},
        {"memory", "SHARE", "the part of a host's memory that a move may fill (90%)", option_share,
         AT(rules.memory)},
        FIT_OPTION_ROWS(offsetof(struct rebalance_plan, rules.ratios)),
        {0},
    };
    SCOPED(plan_clear) struct rebalance_plan plan = {.rules = PLACEMENT_DEFAULT_RULES};
    const struct query_command command = {
        .usage = "usage: kvmfleet rebalance [--by LABEL,...] [--drain HOST] [OPTION...]\n\n"
                 "Says which guests to move to end sustained steal, or to empty a host. It tries\n"
                 "each move on the last 7 days of both hosts, and only advises.",
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &plan};
    if (!query_options_start(&plan.options, &command, argc, argv, error))
        return plan.options.parsed.answered;
    if (!check(&plan, error) || !rebalance_survey(&plan, error))
        return false;
    rebalance_print(&plan);
    array_each(host, plan.hosts)
        if (host->is_drained && host->guests_left)
            return FAIL(error, "--drain: not every guest can leave %s", host->row->host);
    return true;
}
