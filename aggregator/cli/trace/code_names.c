/* Tells kernel from user mode, and names the kernel's functions.
 *
 * No tracepoint has the privilege level, so the mode goes by the address. Symbols from another boot
 * of the same kernel are off by a multiple of 2 MiB (KASLR), which the address of a halt gives
 * away. Symbols that cannot be made to fit name nothing. */
#include <inttypes.h>
#include <string.h>

#include "aggregator/cli/trace/timeline.h"
#include "common/base/text.h"
#include "common/samples/kallsyms.h"

#define KASLR_STEP (UINT64_C(2) << 20)
#define LONGEST_TEXT (UINT64_C(1) << 30)
/* Linux on x86-64 has its own code in the gigabyte from here, and its modules above that. */
#define X86_TEXT UINT64_C(0xffffffff80000000)

static bool is_high(uint64_t address)
{
    return address >> 63;
}

static bool is_low(uint64_t address)
{
    return address <= UINT32_MAX;
}

/* Below 4 GiB there are programs, but also firmware and 32-bit kernels. */
static void set_modes(struct code *code)
{
    enum { HAS_HIGH_KERNEL = 1, HAS_LOW_KERNEL = 2 };
    SCOPED(intern_table_clear) struct intern_table guests = {0};
    SCOPED(scoped_free) uint8_t *signs = memory_zeroed(arrlenu(code->rows), 1);
    for (int is_known = 0; is_known < 2; is_known++)
        array_each(row, code->rows) {
            const struct site *site = &row->site;
            uint32_t guest[] = {site->host, site->pid};
            uint8_t *sign = &signs[intern_table_add(&guests, guest, sizeof guest)];
            bool is_privileged = site->row_class == CLASS_HALT || site->row_class == CLASS_MSR;
            if (is_high(site->address))
                *sign |= HAS_HIGH_KERNEL;
            else if (site->address && is_privileged)
                *sign |= HAS_LOW_KERNEL;

            if (is_high(site->address) || (site->address && is_privileged))
                row->mode = MODE_KERNEL;
            else if (!site->address || *sign & HAS_LOW_KERNEL)
                row->mode = MODE_UNKNOWN;
            else
                row->mode = *sign || !is_low(site->address) ? MODE_USER : MODE_UNKNOWN;
        }
}

static bool halts_at(const struct kallsyms *symbols, uint64_t address)
{
    static const char *const parts[] = {"safe_halt", "native_halt", "default_idle", "cpu_do_idle"};
    const char *name = kallsyms_name(symbols, address);
    for (size_t index = 0; name && index < LENGTH(parts); index++)
        if (strstr(name, parts[index]))
            return true;
    return false;
}

struct fit {
    uint64_t start; /* of the kernel's own code, in the file */
    uint64_t length;
    uint64_t shift; /* from the file to the guest */
    bool has_halts;
    bool is_confirmed;
};

static void try_shifts(struct fit *fit, const struct kallsyms *symbols, uint64_t halt)
{
    unsigned matches = 0;
    uint64_t shift = 0;
    for (uint64_t offset = (halt - fit->start) % KASLR_STEP; offset < fit->length;
         offset += KASLR_STEP)
        if (halts_at(symbols, fit->start + offset)) {
            matches++;
            shift = halt - (fit->start + offset);
        }
    fit->is_confirmed = matches == 1;
    fit->shift = fit->is_confirmed ? shift : 0;
}

static struct fit find_fit(const struct code *code)
{
    enum { TRIED_HALTS = 16 };
    struct fit fit = {.start = kallsyms_address(code->symbols, "_stext")};
    fit.length = kallsyms_address(code->symbols, "_etext") - fit.start;
    fit.length = fit.start && fit.length <= LONGEST_TEXT ? fit.length : 0;
    SCOPED(scoped_array) uint64_t *halts = NULL;
    array_each(row, code->rows)
        if (row->site.row_class == CLASS_HALT && is_high(row->site.address) &&
            arrlen(halts) < TRIED_HALTS)
            arrput(halts, row->site.address);
    fit.has_halts = halts;
    array_each(halt, halts)
        fit.is_confirmed |= halts_at(code->symbols, *halt);
    array_each(halt, halts)
        if (!fit.is_confirmed)
            try_shifts(&fit, code->symbols, *halt);
    return fit;
}

/* Returns why the symbols name nothing, or NULL. */
static const char *find_misfit(const struct code *code, const struct fit *fit)
{
    bool has_names = false;
    bool has_nameless = false;
    bool has_stray = false;
    array_each(row, code->rows) {
        const struct site *site = &row->site;
        if (site->host != code->rows->site.host || site->pid != code->rows->site.pid)
            return "the trace has several guests; choose one with --host and --pid";
        bool has_name = kallsyms_name(code->symbols, site->address);
        has_names |= is_high(site->address) && has_name;
        has_nameless |= is_high(site->address) && !has_name;
        has_stray |= site->address - X86_TEXT < LONGEST_TEXT && !has_name &&
                     site->address - fit->start >= fit->length;
    }
    if (fit->is_confirmed || !(has_stray || (has_nameless && !has_names)))
        return NULL;
    return "it is from another boot or kernel; save the guest's /proc/kallsyms again, as root";
}

static void set_functions(struct code *code, struct outcome *outcome)
{
    struct fit fit = find_fit(code);
    const char *misfit = find_misfit(code, &fit);
    if (misfit) {
        arrput(outcome->notices, text_format("--guest-kallsyms names nothing, since %s", misfit));
        return;
    }
    if (fit.shift)
        arrput(outcome->notices,
               text_format("--guest-kallsyms is from another boot, so it was moved by %+" PRId64
                           " MiB to fit the guest's halts, and modules have no names",
                           (int64_t)fit.shift / (1 << 20)));
    if (fit.has_halts && !fit.is_confirmed)
        arrput(outcome->notices,
               text_copy("by --guest-kallsyms the guest halts in an unusual function, so the "
                         "names may be wrong; check that the file is from its present boot"));
    array_each(row, code->rows) {
        uint64_t address = row->site.address - fit.shift;
        if (is_high(row->site.address) && (!fit.shift || address - fit.start < fit.length))
            row->function = kallsyms_find(code->symbols, address, &row->offset);
    }
}

void code_name(struct code *code, struct outcome *outcome)
{
    set_modes(code);
    if (code->symbols)
        set_functions(code, outcome);
}
