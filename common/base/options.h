/* Command lines, environment variables and settings files, all driven by one table a command.
 * A flag beats the environment, which beats the file. Lists add up. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* Stores `text` in a field. The text lives as long as the `struct options`. */
typedef bool option_parser(const char *text, void *field, struct error *error);

option_parser option_switch;   /* bool; yes, no, on, off, true, false, 1 or 0 in a file */
option_parser option_text;     /* const char * */
option_parser option_texts;    /* a growable array of const char *, which the command frees */
option_parser option_number;   /* uint32_t */
option_parser option_duration; /* uint64_t nanoseconds */
option_parser option_size;     /* uint64_t bytes */

struct option_row {
    const char *name;     /* the long flag, and the key in a settings file */
    const char *argument; /* its name in the help; NULL for a switch */
    const char *help;
    option_parser *parse;
    size_t offset; /* of the field in the group's target */
    char letter;   /* the short flag, if any */
    const char *environment;
};

enum option_places { IN_FLAGS = 1, IN_SETTINGS = 2, IN_BOTH = IN_FLAGS | IN_SETTINGS };

struct option_group {
    const char *title;
    const struct option_row *rows; /* ends with a row of zeros */
    void *target;
    enum option_places places;
};

struct option_given {
    const struct option_row *row;
    const char *value;
    int line; /* in the settings file; zero for a flag */
};

struct options {
    const char *usage;                 /* the help's opening lines */
    const struct option_group *groups; /* ends with a group of zeros */
    const char *settings_path;         /* read if it exists; if set, --config names another */
    bool offers_check;                 /* it takes --check-config */
    bool command_follows;              /* the first operand ends the flags */

    /* Results. */
    bool answered;             /* --help or --version was printed, and nothing is left to do */
    bool only_checks;          /* --check-config: end with options_confirm(), once all is checked */
    const char *settings_read; /* the file, or NULL */
    char **operands;           /* inside argv, and ends with NULL as it does */
    int operand_count;
    char **values;              /* keeps the settings file's texts alive */
    struct option_given *given; /* a growable array: the file's, then the flags */
};

/* Reads argv[1] onwards into the groups' targets. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);
/* For an error that says how two keys disagree: puts the file and line of the one that was set last
 * in front or, if that was a flag, makes it a wrong call. Returns false. */
bool options_blame(const struct options *options, const char *key, const char *other_key,
                   struct error *error);
/* Says that the settings are valid. Returns true. */
bool options_confirm(const struct options *options);
void options_clear(struct options *options);

/* Of the rows allowed in `place`, the name that is nearest to `typed`, or NULL. */
const char *options_nearest(const struct options *options, enum option_places place,
                            const char *typed);
