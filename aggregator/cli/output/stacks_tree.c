/* The call tree. A frame whose figures are those of its caller stands below it, without them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/stacks.h"
#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/histogram.h"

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

static void print_figures(FILE *out, const struct node *node, uint64_t whole_ns)
{
    SCOPED(scoped_free)
    char *share = cell_of_real(UNIT_SHARE, (double)node->time_ns / (double)whole_ns);
    SCOPED(scoped_free) char *count = text_format("%" PRIu64, node->count);
    SCOPED(scoped_free)
    char *longest = cell_of_real(UNIT_NS, node->max_ns ? (double)node->max_ns : NAN);
    fprintf(out, FIGURES, FIGURE_TEXT(UNIT_NS, (double)node->time_ns), share, count, longest);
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
        print_figures(out, node, listing->table->total->time_ns);
        fprintf(out, "%s%s\n", branch.first, node->name);
        while (arrlen(node->children) == 1 && !node->ends_a_row) {
            node = node->children[0];
            fprintf(out, FIGURES "%s%s\n", "", "", "", "", branch.further, node->name);
        }
        push_children(&pending, node, branch.further);
        free(branch.first);
        free(branch.further);
    }
}
