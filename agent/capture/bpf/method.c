/* The two capture methods that fold events inside the kernel. They differ only in how they attach
 * to kvm_exit and kvm_entry. */
#include <sys/param.h>

#include "agent/capture/bpf/extension.h"
#include "common/base/text.h"

static const struct extension *const extensions[] = {&life_extension,   &tracepoints_extension,
                                                     &sleeps_extension, &hostwork_extension,
                                                     &disk_extension,   &block_extension};

struct bpf_capture {
    const struct capture_context *context;
    struct vcpus_bpf *skeleton;
    struct vcpus *vcpus;
    struct ring_buffer *announcements;
    uv_poll_t *watcher;
    void *extension_states[LENGTH(extensions)];
    uint32_t counted; /* the extensions that were open at the last boundary */
};

static int on_announcement(void *context, void *data, size_t size)
{
    (void)size;
    const struct bpf_capture *capture = context;
    const struct announcement *message = data;
    struct bytes command_line = {(const uint8_t *)message->command_line,
                                 MIN(message->size, sizeof message->command_line)};
    struct guest_process process = {message->pid, message->process_start_ns,
                                    message->process_execs};
    guests_announce(capture->context->guests, process, command_line,
                    command_line.size == message->size);
    return 0;
}

static void on_readable(uv_poll_t *watcher, int status, int events)
{
    (void)status;
    (void)events;
    ring_buffer__consume(watcher->data);
}

static bool watch_announcements(struct bpf_capture *capture, struct error *error)
{
    capture->announcements = ring_buffer__new(bpf_map__fd(capture->skeleton->maps.announcements),
                                              on_announcement, capture, NULL);
    if (!capture->announcements)
        return FAIL_ERRNO(error, "cannot map the ring of new guests");
    capture->watcher = NEW(uv_poll_t);
    uv_poll_init(capture->context->loop, capture->watcher,
                 ring_buffer__epoll_fd(capture->announcements));
    capture->watcher->data = capture->announcements;
    uv_poll_start(capture->watcher, UV_READABLE, on_readable);
    return true;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void close_extensions(struct bpf_capture *capture, uint32_t kept)
{
    for (size_t index = 0; index < LENGTH(extensions); index++)
        if (capture->extension_states[index] && !(kept & extensions[index]->set)) {
            extensions[index]->close(capture->extension_states[index]);
            capture->extension_states[index] = NULL;
        }
}

static void close_capture(void *state)
{
    struct bpf_capture *capture = state;
    close_extensions(capture, 0);
    if (capture->watcher)
        uv_close((uv_handle_t *)capture->watcher, free_handle);
    vcpus_close(capture->vcpus);
    ring_buffer__free(capture->announcements);
    vcpus_bpf__destroy(capture->skeleton);
    free(capture);
}

static bool open_extensions(void *state, struct error *error)
{
    struct bpf_capture *capture = state;
    uint32_t open = 0;
    for (size_t index = 0; index < LENGTH(extensions); index++)
        open |= capture->extension_states[index] ? extensions[index]->set : 0;
    for (size_t index = 0; index < LENGTH(extensions); index++) {
        if (!(capture->context->settings->probes & ~open & extensions[index]->set))
            continue;
        capture->extension_states[index] = extensions[index]->open(capture->context, error);
        if (capture->extension_states[index])
            continue;
        SCOPED(scoped_free) char *name = probes_describe(extensions[index]->set);
        close_extensions(capture, open);
        return FAIL_CONTEXT(error, "probe set %s", name);
    }
    return true;
}

static void *open_capture(const struct capture_context *context, enum attachment attachment,
                          struct error *error)
{
    struct bpf_capture *capture = NEW(struct bpf_capture);
    capture->context = context;
    capture->skeleton = loader_start(context, attachment, error);
    if (capture->skeleton && watch_announcements(capture, error))
        capture->vcpus = vcpus_open(context, capture->skeleton, capture->announcements, error);
    if (capture->vcpus && open_extensions(capture, error))
        return capture;
    close_capture(capture);
    return NULL;
}

static void *open_raw(const struct capture_context *context, struct error *error)
{
    return open_capture(context, ATTACH_RAW, error);
}

static void *open_classic(const struct capture_context *context, struct error *error)
{
    return open_capture(context, ATTACH_CLASSIC, error);
}

static void collect(void *state, struct boundary boundary, struct interval *interval)
{
    struct bpf_capture *capture = state;
    ring_buffer__consume(capture->announcements);
    vcpus_collect(capture->vcpus, boundary);
    uint32_t wanted = 0;
    for (size_t index = 0; index < LENGTH(extensions); index++) {
        if (!capture->extension_states[index])
            continue;
        wanted |= capture->context->settings->probes & extensions[index]->set;
        struct boundary its_own = boundary;
        its_own.flush |= (wanted ^ capture->counted) & extensions[index]->set;
        extensions[index]->collect(capture->extension_states[index], capture->vcpus, its_own);
    }
    interval->probes = (capture->context->settings->probes & PROBES_KVM) | capture->counted;
    builder_drop(capture->context->builder, wanted & ~capture->counted);
    close_extensions(capture, wanted);
    capture->counted = wanted;
}

static bool time_vcpu(void *state, uint32_t pid, uint32_t thread_id, struct thread_times *times)
{
    const struct vcpus_bpf *skeleton = ((const struct bpf_capture *)state)->skeleton;
    if (!program_call(skeleton->progs.time_thread, (uint64_t)pid << 32 | thread_id))
        return false;
    *times = (struct thread_times){skeleton->bss->thread_cpu_ns, skeleton->bss->thread_wait_ns};
    return true;
}

const struct capture_method bpf_raw_method = {"bpf-raw",     open_raw,        collect,
                                              close_capture, open_extensions, time_vcpu};
const struct capture_method bpf_classic_method = {"bpf-classic", open_classic,    collect,
                                                  close_capture, open_extensions, time_vcpu};
