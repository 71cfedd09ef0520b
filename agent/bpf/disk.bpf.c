/* The disk probe set: requests as QEMU accounts for them, on any backend.
 *
 * Its probes are on the entries of three functions in QEMU's block/accounting.c, and of one that
 * ends a SCSI command which was cancelled. A return probe would change QEMU's stack, on which its
 * coroutines and its seccomp filter depend. The figures come from the functions' arguments alone.
 * Only a disk's name is read from QEMU's memory. */
#include <asm/ptrace.h>

#include "agent/bpf/requests.bpf.h"

/* QEMU's enum BlockAcctType since 4.2. Those after the flush are zone appends and discards. */
enum { ACCOUNT_READ = 1, ACCOUNT_FLUSH = 3, ACCOUNT_LAST = 5 };

/* A BlockBackend points to its DeviceState a few words before its BlockAcctStats, how many
 * depending on the version. A DeviceState has its path after its Object and its id. */
enum { NEAREST_DEVICE_WORD = 4, FARTHEST_DEVICE_WORD = 8, PATH_WORD = 6 };

/* A SCSIDiskReq begins with its SCSIRequest and ends with its cookie, how far on depending on the
 * version. Any other request's cookie lies farther. */
enum { NEAREST_COOKIE_BYTES = 384, FARTHEST_COOKIE_BYTES = 640 };

#define PATIENCE_NS (300 * 1000000000ULL)

/* From Linux 6.13, a program's stack may be one for each CPU. A uprobe's program can be preempted,
 * and another run of it then overwrites that stack. One with a tail call keeps the task's stack, so
 * each of these makes one into an empty table, which does nothing. */
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} no_programs SEC(".maps");

/* Zero if it cannot be read. This never waits for a page. */
static __always_inline __u64 user_word(__u64 address, int index)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const __u64 *)address + index);
    return word;
}

/* The device is a BlockAcctStats. Only a text that begins as a device's path does is taken. */
static __always_inline bool name_device(__u64 device, char *name)
{
    const __u64 root = 0x656e696863616d2f; /* "/machine" */
    for (int words = NEAREST_DEVICE_WORD; words <= FARTHEST_DEVICE_WORD; words++) {
        __u64 path = user_word(user_word(device, -words), PATH_WORD);
        if (user_word(path, 0) == root)
            return bpf_probe_read_user_str(name, DEVICE_NAME_BYTES, (const void *)path) > 0;
    }
    return false;
}

/* A device may drop a request in a way that no probe sees. So one is given up after a long time,
 * unless its disk has stalled altogether. */
static __always_inline bool is_lost(const struct request_identity *identity,
                                    const struct open_request *request)
{
    if (control.boundary_ns - request->start_ns < PATIENCE_NS)
        return false;
    struct request_tally_key key = request->key;
    __u32 ended = control.epoch - 1;
#pragma unroll
    for (__u32 operation = OPERATION_READ; operation <= OPERATION_FLUSH; operation++) {
        key.operation = operation;
        const struct request_tally *tally = bpf_map_lookup_elem(&request_tallies, &key);
        if (tally && (tally->whole.epochs[0] == ended || tally->whole.epochs[1] == ended))
            return true;
    }
    return false;
}

static __always_inline struct request_identity identity_of(__u64 cookie)
{
    return (struct request_identity){cookie, task_process_key((void *)bpf_get_current_task())};
}

SEC("uprobe")
int BPF_KPROBE(disk_begins, __u64 statistics, __u64 cookie, __u64 bytes, __u32 type)
{
    bpf_tail_call(ctx, &no_programs, 0);
    struct request_identity identity = identity_of(cookie);
    struct open_request request = {{identity.qualifier, statistics, type - ACCOUNT_READ},
                                   .bytes = bytes};
    if (type < ACCOUNT_READ || type > ACCOUNT_LAST)
        tally_prepare(&(struct request_tally_key){identity.qualifier, 0, OPERATION_UNKNOWN});
    else if (type <= ACCOUNT_FLUSH)
        request_begin(&identity, &request);
    return 0;
}

static __always_inline bool end(const struct request_identity *identity, bool has_failed)
{
    const struct open_request *open = bpf_map_lookup_elem(&open_requests, identity);
    if (open)
        request_end(identity, open, has_failed ? 0 : open->bytes);
    return open;
}

SEC("uprobe")
int BPF_KPROBE(disk_ends, __u64 statistics, __u64 cookie)
{
    bpf_tail_call(ctx, &no_programs, 0);
    struct request_identity identity = identity_of(cookie);
    end(&identity, false);
    return 0;
}

SEC("uprobe")
int BPF_KPROBE(disk_fails, __u64 statistics, __u64 cookie)
{
    bpf_tail_call(ctx, &no_programs, 0);
    struct request_identity identity = identity_of(cookie);
    end(&identity, true);
    return 0;
}

/* QEMU does not account for the end of a flush or a WRITE SAME that was cancelled. It comes here
 * only once the storage has answered, so one that hangs stays open although the guest gave it up.
 */
SEC("uprobe")
int BPF_KPROBE(disk_cancels, __u64 command)
{
    bpf_tail_call(ctx, &no_programs, 0);
    struct request_identity identity = identity_of(command);
    for (__u64 bytes = NEAREST_COOKIE_BYTES; bytes <= FARTHEST_COOKIE_BYTES;
         bytes += sizeof bytes) {
        identity.address = command + bytes;
        if (end(&identity, true))
            break;
    }
    return 0;
}
