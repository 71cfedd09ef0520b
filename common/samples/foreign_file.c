#include "common/samples/foreign_file.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/text.h"
#include "common/samples/perf_features.h"

enum { TEXT_BYTES = 64 << 10 };

#define AT(offset, magic) offset, magic, sizeof(magic) - 1
#define COMPRESSED(program)                                                                        \
    "it is compressed with " program "; unpack it with `" program " -d FILE`, or pipe `" program   \
    " -dc FILE` into `-i -`"

static const struct {
    size_t offset;
    const char *magic;
    size_t size;
    const char *message;
} signatures[] = {
    {AT(0, "\x1f\x8b"), COMPRESSED("gzip")},
    {AT(0, "\3757zXZ"), COMPRESSED("xz")},
    {AT(0, "\x28\xb5\x2f\xfd"), COMPRESSED("zstd")},
    {AT(0, "BZh"), COMPRESSED("bzip2")},
    {AT(0, "\x04\x22\x4d\x18"), COMPRESSED("lz4")},
    {AT(0, "PK\3\4"), "it is a zip archive; unpack it with `unzip FILE`, and name a file from it"},
    {AT(0, "7z\xbc\xaf"),
     "it is a 7z archive; unpack it with `7z x FILE`, and name a file from it"},
    {AT(257, "ustar"),
     "it is a tar archive; unpack it with `tar xf FILE`, and name a file from it"},
    {AT(0, PERF_TRACING_MAGIC), "it is a trace.dat file, which only `kvmfleet` reads; make a "
                                "recording of it with `kvmfleet export -i FILE -o FILE.kvmf`"},
};

#define FTRACE_TEXT                                                                                \
    "it is the text of ftrace or `trace-cmd report`, which cannot be read; use the trace.dat "     \
    "file behind it, save the kernel's buffer as one with `trace-cmd extract`, or record one "     \
    "with `trace-cmd record -e kvm sleep 10`"

/* The first that a text holds decides. */
static const struct {
    const char *words;
    const char *message;
} texts[] = {
    {" kvm:kvm_", "it is the text of `perf script`, which cannot be read; use the perf.data file "
                  "behind it"},
    {"# tracer: ", FTRACE_TEXT},
    {": kvm_", FTRACE_TEXT},
    {": sched_switch: ", FTRACE_TEXT},
};

bool foreign_file_fail(struct bytes beginning, struct error *error)
{
    for (size_t row = 0; row < LENGTH(signatures); row++) {
        size_t offset = signatures[row].offset;
        if (beginning.size >= offset + signatures[row].size &&
            memcmp(beginning.data + offset, signatures[row].magic, signatures[row].size) == 0)
            return FAIL(error, "%s", signatures[row].message);
    }
    SCOPED(scoped_free) char *text = text_of_file(beginning.data, MIN(beginning.size, TEXT_BYTES));
    for (size_t row = 0; row < LENGTH(texts); row++)
        if (strstr(text, texts[row].words))
            return FAIL(error, "%s", texts[row].message);
    return FAIL(error, "it is not a recording; make one with `kvmfleet-agent record -o FILE` "
                       "or `perf kvm stat record`");
}
