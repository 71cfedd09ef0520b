#include "common/recording/recording.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/recording/format.h"

enum { SIGNATURE_BYTES = 8 };

static const struct recording_format *const formats[] = {&stream_format, &perf_format};

struct recording {
    char *name;
    struct input input;
    struct recording_status status;
    const struct recording_format *format;
    void *state;
    char *warning;
};

static bool start(struct recording *recording, struct error *error)
{
    struct bytes beginning;
    if (!input_peek(&recording->input, SIGNATURE_BYTES, &beginning, error))
        return false;
    if (!beginning.size)
        return FAIL(error, "it is empty");
    beginning.size = MIN(beginning.size, SIGNATURE_BYTES);
    for (size_t index = 0; index < LENGTH(formats); index++)
        if (formats[index]->recognizes(beginning)) {
            recording->format = formats[index];
            recording->state = formats[index]->open(&recording->input, &recording->status, error);
            return recording->state;
        }
    return FAIL(error, "it is not a recording; make one with `kvmfleet-agent record -o FILE` "
                       "or `perf kvm stat record`");
}

struct recording *recording_adopt(int descriptor, const char *name, struct error *error)
{
    struct recording *recording = NEW(struct recording);
    recording->name = text_copy(name);
    recording->input.descriptor = descriptor;
    if (start(recording, error))
        return recording;
    error_add_context(error, "%s", name);
    recording_close(recording);
    return NULL;
}

struct recording *recording_open(const char *path, struct error *error)
{
    bool is_pipe = strcmp(path, "-") == 0;
    const char *name = is_pipe ? "standard input" : path;
    if (is_pipe && isatty(STDIN_FILENO)) {
        error_set_wrong_call(error, "standard input is a terminal; pipe a recording into it");
        return NULL;
    }
    int descriptor =
        is_pipe ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_set_errno(error, "cannot open %s", name);
        return NULL;
    }
    return recording_adopt(descriptor, name, error);
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    if (recording->state)
        recording->format->close(recording->state);
    input_clear(&recording->input);
    free(recording->status.warning);
    free(recording->warning);
    free(recording->name);
    free(recording);
}

void recording_use_kallsyms(struct recording *recording, const struct kallsyms *kallsyms)
{
    recording->status.kallsyms = kallsyms;
}

bool recording_observe(struct recording *recording, struct observer observer)
{
    recording->status.observer = observer;
    return recording->status.has_single_events;
}

bool recording_next(struct recording *recording, const struct interval **interval,
                    struct error *error)
{
    if (!recording->format->next(recording->state, interval, error))
        return FAIL_CONTEXT(error, "%s", recording->name);
    if (!*interval && recording->status.warning && !recording->warning)
        recording->warning = text_format("%s: %s", recording->name, recording->status.warning);
    return true;
}

const Wire__Host *recording_host(const struct recording *recording)
{
    return recording->status.host;
}

bool recording_is_open_ended(const struct recording *recording)
{
    return recording->status.open_ended;
}

bool recording_is_undated(const struct recording *recording)
{
    return recording->status.undated;
}

const char *recording_warning(const struct recording *recording)
{
    return recording->warning;
}
