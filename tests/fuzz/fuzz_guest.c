/* A guest's command line, then after a byte 1 its cgroups, and after another its domain's XML. No
 * guest may get facts that the aggregator would refuse, since that would stop its whole host. */
#include "agent/guests/identity.h"
#include "common/base/text.h"
#include "common/stream/reader.h"
#include "common/stream/writer.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"

static struct bytes take_part(struct bytes *input)
{
    const uint8_t *end = input->size ? memchr(input->data, 1, input->size) : NULL;
    struct bytes part = take_bytes(input, end ? (size_t)(end - input->data) : input->size);
    take_bytes(input, 1);
    return part;
}

static void check_text(const char *text)
{
    SCOPED(scoped_free) char *valid = text_utf8(text, SIZE_MAX);
    REQUIRE(strcmp(text, valid) == 0);
    SCOPED(scoped_free) char *printable = text_printable(text, REPERTOIRE_UNICODE);
    for (const char *at = printable; *at; at++)
        REQUIRE((uint8_t)*at >= ' ' && *at != '\x7f');
}

static void check(const struct identity *identity)
{
    REQUIRE(!identity->domain_name || !strchr(identity->domain_name, '/'));
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.name = identity->name ?: "";
    guest.uuid = identity->uuid ?: "";
    guest.labels = identity->labels;
    guest.n_labels = arrlenu(identity->labels);
    guest.setup = identity->setup;
    check_text(guest.name);
    array_each(label, identity->labels)
        check_text((*label)->value);

    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    SCOPED(stream_reader_clear) struct stream_reader reader = {0};
    stream_write_record(&writer, WIRE_RECORD(GUEST, guest, &guest));
    stream_feed(&reader, buffer_bytes(writer.output));
    struct stream_item item;
    struct error error;
    REQUIRE(stream_read(&reader, &item, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = {data, size};
    struct bytes command_line = take_part(&rest);
    struct bytes part = take_part(&rest);
    SCOPED(scoped_free) char *cgroups = part.size ? strndup((char *)part.data, part.size) : NULL;
    SCOPED(domain_clear) struct domain domain = {0};
    struct error error;
    bool has_domain = rest.size && domain_parse(&domain, rest, &error);
    for (int is_whole = 0; is_whole <= 1; is_whole++) {
        SCOPED(identity_clear)
        struct identity identity = identity_of(
            &(struct evidence){command_line, is_whole, cgroups, has_domain ? &domain : NULL});
        check(&identity);
    }
    return 0;
}
