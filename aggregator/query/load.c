/* Each host's load, step by step. It takes far less memory and time than a history's steps, and a
 * day's rollup has it for each hour. */
#include "aggregator/query/table.h"

void scope_add_loads(struct table *table, struct scope *scope, const struct delivery *delivery)
{
    SCOPED(scoped_array) struct load *loads = NULL;
    loads_find(delivery->interval, delivery->contents, &loads);
    uint32_t number = NONE;
    array_each(load, loads) {
        if (number == NONE || load->hour != load[-1].hour) {
            int64_t time_ns = load_time_ns(load, delivery->interval);
            number = slot_claim(&scope->load_slots, steps_number(&table->roster->steps, time_ns),
                                arrlenu(table->step_loads));
        }
        if (number == arrlenu(table->step_loads))
            arrput(table->step_loads, (struct step_load){0});
        load_sum_add(&table->step_loads[number].of[load->kind], load);
    }
}

void row_set_load(const struct table *table, const struct scope *scope, Wire__Row *row)
{
    static const struct step_load unheard;
    const struct steps *steps = &table->roster->steps;
    row->n_load = LOAD_COUNT;
    row->load = histories_new(LOAD_COUNT, steps->count);
    for (size_t place = 0; place < steps->count; place++) {
        uint32_t number = slot_find(scope->load_slots, steps->first + (int64_t)place);
        const struct step_load *load = number == NONE ? &unheard : &table->step_loads[number];
        for (enum load_kind kind = 0; kind < LOAD_COUNT; kind++)
            row->load[kind]->values[place] = load_sum_mean(&load->of[kind], kind);
    }
}
