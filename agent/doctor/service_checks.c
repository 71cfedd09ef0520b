/* The other checks try what an agent could do. These ask how the real one fares. */
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/doctor/check.h"
#include "agent/uplink/directory.h"

#define UNIT "kvmfleet-agent"

/* Empty without systemd. The caller frees it. */
static char *unit_property(const char *name)
{
    SCOPED(scoped_free)
    char *command = text_format("systemctl show --value -p %s " UNIT " 2>/dev/null", name);
    FILE *answer = popen(command, "re"); /* NOLINT(cert-env33-c): no word of it is input */
    char line[4096];
    bool is_read = answer && fgets(line, sizeof line, answer);
    if (answer)
        pclose(answer);
    return is_read ? text_format("%.*s", (int)strcspn(line, "\n"), line) : text_copy("");
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

/* Whether the property names the folder or one above it. Neither need exist yet. */
static bool unit_lists(const char *property, const char *base, const char *folder)
{
    SCOPED(scoped_free) char *real = realpath(folder, NULL);
    SCOPED(scoped_free) char *list = unit_property(property);
    char *rest;
    for (char *word = strtok_r(list, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        SCOPED(scoped_free) char *listed = text_format("%s%s", base, word + strspn(word, "-+"));
        SCOPED(scoped_free) char *listed_real = realpath(listed, NULL);
        if (is_within(real ?: folder, listed) || is_within(real ?: folder, listed_real ?: listed))
            return true;
    }
    return false;
}

/* Root has no rights of its own to another user's folder without CAP_DAC_OVERRIDE. */
static bool is_foreign(const char *folder)
{
    SCOPED(scoped_free) char *capabilities = unit_property("CapabilityBoundingSet");
    struct stat status;
    return !strstr(capabilities, "cap_dac_override") && stat(folder, &status) == 0 &&
           status.st_uid != 0 && !(status.st_mode & (status.st_gid == 0 ? S_IWGRP : S_IWOTH));
}

/* It has no finding if the unit may write there. */
static struct verdict check_folder(const char *folder, enum grade grade, const char *purpose)
{
    if (!unit_lists("StateDirectory", "/var/lib/", folder) &&
        !unit_lists("ReadWritePaths", "", folder))
        return (struct verdict){
            grade, text_format("the unit cannot %s, since %s is read-only to it", purpose, folder),
            "make that folder, run 'systemctl edit " UNIT "', and add it to ReadWritePaths= under "
            "[Service]"};
    if (is_foreign(folder))
        return (struct verdict){
            grade, text_format("the unit cannot %s, since %s is another user's", purpose, folder),
            "give that folder and its files to root, with chown -R"};
    return (struct verdict){0};
}

struct verdict check_sandbox(struct patient *patient)
{
    const struct identity_files *files = &patient->uplink.identity;
    if (!patient->uplink.spool || !files->path)
        return VERDICT(SKIPPED, NULL, "it needs `spool` and `identity`");
    SCOPED(scoped_free) char *protection = unit_property("ProtectSystem");
    if (strcmp(protection, "strict") != 0)
        return VERDICT(OK, NULL, "no systemd unit makes the agent's files read-only");

    struct verdict verdict = {0};
    /* An agent that has the spool can write there, and may have been started by hand. */
    if (!directory_is_taken(patient->uplink.spool))
        verdict = check_folder(patient->uplink.spool, GRADE_FAILED, "keep a spool");
    SCOPED(scoped_free) char *identity = realpath(files->path, NULL);
    if (!verdict.finding && identity && !files->key && !files->authorities)
        verdict = check_folder(dirname(identity), GRADE_WARNING, "renew the identity");
    return verdict.finding ? verdict : VERDICT(OK, NULL, "the agent can write where it must");
}

struct verdict check_service(struct patient *patient)
{
    const char *spool = patient->uplink.spool;
    const struct greeting *greeting = &patient->greeting;
    if (!spool)
        return VERDICT(SKIPPED, NULL, "it needs a spool");
    if (!directory_is_taken(spool))
        return VERDICT(FAILED,
                       "run 'systemctl enable --now " UNIT "'; if it does not stay up, "
                       "'journalctl -u " UNIT "' says why",
                       "no agent runs on the spool %s%s", spool,
                       greeting->is_connected ? ", but another is connected by this name" : "");
    if (!greeting->tells_attendance)
        return VERDICT(SKIPPED, NULL, "an agent runs, but no aggregator says if it is connected");
    const char *name = patient->identity->subject.name;
    if (*greeting->clone_address)
        return VERDICT(FAILED,
                       "on that machine, whose agent logs the refusal, run 'kvmfleet-agent enroll "
                       "--force --name NEW' with a token, and restart the agent",
                       "two machines use the identity of %s, and the one at %s is turned away",
                       name, greeting->clone_address);
    if (!greeting->is_connected)
        return VERDICT(FAILED,
                       "if the identity or the settings are newer than the agent, run 'systemctl "
                       "reload " UNIT "'; else see 'journalctl -u " UNIT "'",
                       "an agent runs, but is not connected as %s", name);
    return VERDICT(OK, NULL, "an agent runs, and is connected as %s", name);
}
