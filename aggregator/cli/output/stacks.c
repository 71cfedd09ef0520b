/* Rows as stacks of frames: first what else they are grouped by, then the parts of the key. */
#include "aggregator/cli/output/output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/histogram.h"
#include "common/samples/chain.h"

/* A bare number would not say what it is. */
static char *grouping_frame(const struct column *column, const Wire__Row *row)
{
    SCOPED(scoped_free) char *text = cell_text(column, row);
    char *frame =
        column_is_text(column) ? text_copy(text) : text_format("%s %s", column->name, text);
    for (char *separator = frame; (separator = strpbrk(separator, CHAIN_SEPARATOR));)
        *separator = ':';
    return frame;
}

/* A growable array of texts that are safe on a terminal and hold no separator. */
static char **stacks_frames(const struct listing *listing, const Wire__Row *row)
{
    char **frames = NULL;
    repeated_each(name, listing->selection, by) {
        const struct column *known = column_named(name);
        struct column column = known ? *known : column_of_label(name);
        if (known != column_named("key"))
            arrput(frames, grouping_frame(&column, row));
    }
    SCOPED(text_free_all) char **parts = text_split(row->key ?: "", CHAIN_SEPARATOR);
    array_each(part, parts)
        arrput(frames, text_printable(*part, text_locale_repertoire()));
    if (!frames)
        arrput(frames, text_copy("-"));
    return frames;
}

void stacks_print_folded(const struct listing *listing)
{
    bool is_timed = event_kinds[listing->selection->event].timed_by;
    repeated_each(row, listing->table, rows) {
        uint64_t weight = is_timed ? row->has_time_ns * row->time_ns : row->has_count * row->count;
        if (!weight || row->parent)
            continue;
        SCOPED(text_free_all) char **frames = stacks_frames(listing, row);
        array_each(frame, frames)
            printf("%s%s", frame == frames ? "" : CHAIN_SEPARATOR, *frame);
        printf(" %" PRIu64 "\n", weight);
    }
}

/* In the call tree, a frame whose figures are those of its caller stands below it, without them. */
#define FIGURES "%9s %7s %9s %9s  "

struct node {
    char *name;
    uint64_t time_ns;
    uint64_t count;
    uint64_t max_ns; /* zero if no sleep was seen whole */
    bool ends_a_row;
    struct node **children;
};

struct tree {
    struct node root;
    struct intern_table places; /* "PARENT;NAME" */
    struct node **nodes;
};

/* A node that is still to be printed, and what stands before its first and its further lines. */
struct branch {
    struct node *node;
    char *first;
    char *further;
};

static void tree_clear(struct tree *tree)
{
    array_each(node, tree->nodes) {
        free((*node)->name);
        arrfree((*node)->children);
        free(*node);
    }
    arrfree(tree->nodes);
    arrfree(tree->root.children);
    intern_table_clear(&tree->places);
}

static struct node *child_of(struct tree *tree, struct node *parent, const char *name)
{
    SCOPED(scoped_free) char *place = text_format("%p;%s", (void *)parent, name);
    uint32_t number = intern_table_add_text(&tree->places, place);
    if (number < arrlenu(tree->nodes))
        return tree->nodes[number];
    struct node *child = NEW(struct node);
    child->name = text_copy(name);
    arrput(tree->nodes, child);
    arrput(parent->children, child);
    return child;
}

static void add_row(struct tree *tree, const struct listing *listing, const Wire__Row *row)
{
    SCOPED(text_free_all) char **frames = stacks_frames(listing, row);
    struct node *node = &tree->root;
    array_each(frame, frames) {
        node = child_of(tree, node, *frame);
        node->time_ns = saturating_add(node->time_ns, row->time_ns);
        node->count = saturating_add(node->count, row->count);
        node->max_ns = MAX(node->max_ns, row->max_ns);
    }
    node->ends_a_row = true;
}

static int compare_nodes(const void *left_place, const void *right_place)
{
    const struct node *left = *(struct node *const *)left_place;
    const struct node *right = *(struct node *const *)right_place;
    return COMPARE(left->time_ns, right->time_ns) ?: strcmp(right->name, left->name);
}

/* The longest goes on last, and so comes off first. With `indent` NULL they are the roots. */
static void push_children(struct branch **pending, const struct node *node, const char *indent)
{
    array_sort(node->children, compare_nodes);
    array_each(child, node->children) {
        bool is_last = child == node->children;
        struct branch branch = {
            *child,
            indent ? text_format("%s%s", indent, is_last ? "`- " : "|- ") : text_copy(""),
            indent ? text_format("%s%s", indent, is_last ? "   " : "|  ") : text_copy(""),
        };
        arrput(*pending, branch);
    }
}

void stacks_print_tree(FILE *out, const struct listing *listing)
{
    SCOPED(tree_clear) struct tree tree = {0};
    repeated_each(row, listing->table, rows)
        add_row(&tree, listing, row);

    fprintf(out, FIGURES "%s\n", "TIME", "TIME%", "SLEEPS", "MAX", "CALL CHAIN");
    SCOPED(scoped_array) struct branch *pending = NULL;
    push_children(&pending, &tree.root, NULL);
    while (arrlen(pending)) {
        struct branch branch = arrpop(pending);
        const struct node *node = branch.node;
        double time_ns = (double)node->time_ns;
        fprintf(out, FIGURES "%s%s\n", FIGURE_TEXT(UNIT_NS, time_ns),
                FIGURE_TEXT(UNIT_SHARE, time_ns / (double)listing->table->total->time_ns),
                BRIEF(text_format("%" PRIu64, node->count)),
                FIGURE_TEXT(UNIT_NS, node->max_ns ? (double)node->max_ns : NAN), branch.first,
                node->name);
        while (arrlen(node->children) == 1 && !node->ends_a_row) {
            node = node->children[0];
            fprintf(out, FIGURES "%s%s\n", "", "", "", "", branch.further, node->name);
        }
        push_children(&pending, node, branch.further);
        free(branch.first);
        free(branch.further);
    }
}
