/* Commands and their options as table rows. Parsing, --help, shell completion and the man page
 * are all made from the rows, so a command only has to define one with CLI_COMMAND. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

enum { CLI_OK = 0, CLI_FAILED = 1, CLI_USAGE = 2 };

/* The heading under which help lists a command. */
typedef enum {
    CLI_GROUP_RUN,
    CLI_GROUP_SANDBOXES,
    CLI_GROUP_CONNECT,
    CLI_GROUP_TEMPLATES,
    CLI_GROUP_TEAMS,
    CLI_GROUP_BRIDGE,
    CLI_GROUP_COUNT
} cli_group;

typedef struct {
    const char *name;  /* "listen", for --listen */
    const char *value; /* "ADDRESS"; NULL makes a flag. FILE and DIR complete as paths. */
    const char *help;  /* a phrase in lower case, ending with any default in brackets */
    char letter;       /* the short form, if there is one */
    bool repeats;
} cli_option;

typedef struct {
    const char *purpose;
    const char *line;
} cli_example;

typedef struct cli_args cli_args;

typedef struct {
    const char *name; /* one word, or two: "template build" */
    /* As help shows them, and as they are counted: "SANDBOX [CONTEXT]", "SANDBOX...". */
    const char *operands;
    const char *summary;     /* one short line with no full stop */
    const char *description; /* sentences; "\n" starts a paragraph; help wraps them */
    cli_group group;
    const cli_option *options;   /* NULL, or ended by {0} */
    const cli_example *examples; /* at least one, ended by {0} */
    bool has_json;               /* adds --json */
    bool calls_bridge;           /* adds --url and --state-dir, which client_open reads */
    bool hidden;                 /* for our own use: left out of help, completion and the manual */
    /* Returns the exit status. If that is not CLI_OK and err is set, the message is printed. */
    int (*run)(const cli_args *args, error *err);
} cli_command;

/* Defines and registers a command: CLI_COMMAND(serve_command, .name = "serve", ...); */
#define CLI_COMMAND(variable, ...)                                                                 \
    static const cli_command variable = {__VA_ARGS__};                                             \
    static const cli_command *const variable##_entry                                               \
        __attribute__((used, section("cli_commands"))) = &variable

/* Whether the option was given. Each of these takes only names in the command's own table. */
bool cli_flag(const cli_args *args, const char *name);
/* The option's value, or NULL. */
const char *cli_value(const cli_args *args, const char *name);
/* Every value of an option that repeats, ended by NULL. Never NULL itself. */
const char *const *cli_values(const cli_args *args, const char *name);
/* An absent option leaves *out alone. */
MUST_CHECK bool cli_integer(const cli_args *args, const char *name, int64_t min, int64_t max,
                            int64_t *out, error *err);
/* The values of an option that repeats, as a new array; NULL if it was not given. */
json_t *cli_list(const cli_args *args, const char *name);
/* The NAME=VALUE values of an option that repeats, as a new object of strings. */
json_t *cli_pairs(const cli_args *args, const char *name, error *err);

/* The operand at that index, or NULL. Their number has been checked against the row. */
const char *cli_operand(const cli_args *args, size_t index);

/* For --json: writes the value to standard output. */
void cli_print_json(const json_t *value);

/* Ends a command that makes something, and returns its status. It prints the bridge's reply for
 * --json, and else only that field of it. A NULL reply is a failure. */
int cli_print_made(const cli_args *args, const json_t *reply, const char *field);
