/* The header of a file-mode recording. perf writes the size of the data, and the features after
 * it, only when it ends; so a perf that was killed leaves neither. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/samples/cursor.h"
#include "common/samples/perf_file.h"

enum { HEADER_BYTES = 104, SECTION_BYTES = 16 };

struct section {
    uint64_t offset;
    uint64_t size;
};

struct reader {
    struct perf_file *file;
    off_t base; /* where the recording begins in the descriptor's file */
    uint64_t size;
};

/* The formats come last and are needed first, so a pipe's content is put into a file. */
static bool make_seekable(struct reader *reader, struct error *error)
{
    struct input *input = reader->file->input;
    struct stat status;
    if (fstat(input->descriptor, &status) == 0 && S_ISREG(status.st_mode))
        reader->base = lseek(input->descriptor, 0, SEEK_CUR) - arrlen(input->buffer);
    else if (input_copy_to_file(input, &reader->file->copy.descriptor, error))
        reader->file->input = &reader->file->copy;
    else
        return false;
    if (fstat(reader->file->input->descriptor, &status) != 0)
        return FAIL_ERRNO(error, "cannot read");
    reader->size = status.st_size - reader->base;
    return true;
}

static struct section next_section(struct cursor *cursor)
{
    uint64_t offset = cursor_u64(cursor);
    return (struct section){offset, cursor_u64(cursor)};
}

static bool is_there(const struct reader *reader, struct section section)
{
    return section.offset <= reader->size && section.size <= reader->size - section.offset;
}

static bool load(const struct reader *reader, struct section section, uint8_t **buffer,
                 struct error *error)
{
    if (!is_there(reader, section))
        return FAIL(error,
                    "the header points past the end, at %" PRIu64 " bytes; if the file was "
                    "cut off there, no event is left in it",
                    reader->size);
    if (section.size > LIMIT_PERF_SECTION_BYTES)
        return FAIL(error, "a section of the header takes %" PRIu64 " bytes", section.size);
    reader->file->offset = section.offset;
    arrsetlen(*buffer, section.size);
    if (pread(reader->file->input->descriptor, *buffer, section.size,
              reader->base + (off_t)section.offset) != (ssize_t)section.size)
        return FAIL_ERRNO(error, "cannot read");
    return true;
}

static struct cursor cursor_over(const struct reader *reader, const uint8_t *buffer)
{
    return (struct cursor){buffer_bytes(buffer), reader->file->records.big_endian, false};
}

static bool read_sources(const struct reader *reader, struct section section, uint64_t entry_size,
                         struct error *error)
{
    SCOPED(scoped_array) uint8_t *entries = NULL;
    SCOPED(scoped_array) uint8_t *ids = NULL;
    if (entry_size <= SECTION_BYTES || section.size % entry_size)
        return FAIL(error, "the list of events has a wrong size");
    if (!load(reader, section, &entries, error))
        return false;
    for (struct cursor cursor = cursor_over(reader, entries); cursor.rest.size;) {
        struct bytes attribute = cursor_bytes(&cursor, entry_size - SECTION_BYTES);
        if (!load(reader, next_section(&cursor), &ids, error) ||
            !perf_records_add_source(&reader->file->records, attribute, buffer_bytes(ids), error))
            return false;
    }
    return true;
}

/* After the data comes a section's place for each feature that is present, in order. */
static bool read_features(const struct reader *reader, uint64_t present, struct error *error)
{
    struct perf_file *file = reader->file;
    struct section place = {file->data_end, SECTION_BYTES};
    SCOPED(scoped_array) uint8_t *buffer = NULL;
    for (; present; present &= present - 1, place.offset += SECTION_BYTES) {
        if (!is_there(reader, place)) {
            file->features_cut = true;
            return true;
        }
        if (!load(reader, place, &buffer, error))
            return false;
        struct cursor cursor = cursor_over(reader, buffer);
        struct section section = next_section(&cursor);
        unsigned feature = __builtin_ctzll(present);
        file->features_cut |= !is_there(reader, section);
        if (is_there(reader, section) && perf_feature_is_wanted(feature) &&
            !(load(reader, section, &buffer, error) &&
              perf_features_read(&file->features, feature, buffer_bytes(buffer), error)))
            return false;
    }
    return true;
}

/* The bitmap is an array of longs. Those of a 32-bit big-endian perf come out exchanged. */
static uint64_t read_feature_bits(struct cursor *cursor)
{
    uint64_t bits = cursor_u64(cursor);
    if (cursor->big_endian && !(bits >> PERF_FEATURE_HOSTNAME & 1))
        return bits << 32 | bits >> 32;
    return bits;
}

bool perf_file_read_header(struct perf_file *file, struct error *error)
{
    struct reader reader = {.file = file};
    SCOPED(scoped_array) uint8_t *header = NULL;
    if (!make_seekable(&reader, error))
        return false;
    if (reader.size < HEADER_BYTES)
        return FAIL(error, "it was cut off inside its header, after %" PRIu64 " bytes",
                    reader.size);
    if (!load(&reader, (struct section){0, HEADER_BYTES}, &header, error))
        return false;

    struct cursor cursor = cursor_over(&reader, header);
    next_section(&cursor); /* the magic and the header's size */
    uint64_t entry_size = cursor_u64(&cursor);
    struct section sources = next_section(&cursor);
    struct section data = next_section(&cursor);
    next_section(&cursor); /* unused */
    uint64_t features = read_feature_bits(&cursor);
    if (features >> PERF_FEATURE_DIR_FORMAT & 1)
        return FAIL(error, "its events are in other files; record without --threads");
    if (data.offset < HEADER_BYTES || (data.offset | data.size) >> 62) {
        error_set(error, "the header gives no place for the data");
        return perf_file_damaged(file, error);
    }

    if (data.size)
        file->data_end = data.offset + data.size;
    if (!read_sources(&reader, sources, entry_size, error) ||
        !read_features(&reader, features, error))
        return perf_file_damaged(file, error);
    return input_move(file->input, reader.base, data.offset, reader.size, error);
}
