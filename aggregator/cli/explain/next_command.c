/* The command that shows more of a symptom, safe to paste into a shell. The caller frees each text.
 */
#include "aggregator/cli/explain/words.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/clock.h"

static void add_flag(char **line, const char *flag, const char *value)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+,-./:@_";
    text_append(line, " %s%s", flag, *flag ? " " : "");
    if (*value && !value[strspn(value, plain)]) {
        text_append(line, "%s", value);
        return;
    }
    text_append(line, "'");
    for (; *value; value++)
        text_append(line, "%.*s", *value == '\'' ? 4 : 1, *value == '\'' ? "'\\''" : value);
    text_append(line, "'");
}

static void add_moment(char **line, const char *flag, int64_t time_ns)
{
    add_flag(line, flag, BRIEF(cell_rfc3339(time_ns)));
}

char *next_command_flags(const struct source_options *source, char **argv,
                         const Wire__Answer *scope, bool is_whole)
{
    char *flags = text_copy(source->local ? " --local" : "");
    array_each(input, source->inputs)
        add_flag(&flags, "-i", *input);
    if (query_options_name_server(source, argv)) {
        add_flag(&flags, "--server", source->server);
        add_flag(&flags, "--identity", source->identity.path);
        if (source->identity.key)
            add_flag(&flags, "--identity-key", source->identity.key);
        if (source->identity.authorities)
            add_flag(&flags, "--identity-ca", source->identity.authorities);
    }
    if (!source->local && !is_whole) {
        add_moment(&flags, "--since", scope->start_ns / NS_PER_SECOND * NS_PER_SECOND);
        add_moment(&flags, "--until", roundup(scope->end_ns, NS_PER_SECOND));
    }
    return flags;
}

char *next_command(const struct symptom *symptom, const char *flags)
{
    const Wire__Row *subject = symptom->subject;
    bool lacks_culprit = symptom->notes >> NOTE_NOT_ENDED & 1;
    enum event event = symptom->clues && !lacks_culprit ? symptom->clues[0].event : EVENT_STATE;
    char *line = text_copy("kvmfleet");
    if (rule_is_of_hosts(symptom->rule)) {
        text_append(&line, " host%s", flags);
        add_flag(&line, *subject->host == '-' ? "--" : "", subject->host);
        return line;
    }
    if (rule_has_signals(symptom->rule))
        text_append(&line, " report --event %s", event_kinds[event].name);
    else
        text_append(&line, " report --by guest --columns "
                           "guest,swapped_bytes,memory_stall_cores,major_faults,local_share");
    if (event == EVENT_STATE && symptom->while_fired.worst_vcpu >= 0)
        add_flag(&line, "--by", "vcpu,key");
    add_flag(&line, "--host", subject->host);
    text_append(&line, " --pid %" PRIu64 "%s", subject->pid, flags);
    return line;
}
