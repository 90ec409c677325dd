/* `cellbridge manual`: the man page, written from the command rows. */
#include "command/commands.h"
#include "command/help.h"

static const struct {
    const char *name;
    const char *meaning;
} environment[] = {
    {"CELLBRIDGE_URL", "The bridge to call, in place of the one named in the state folder."},
    {"CELLBRIDGE_API_KEY", "The API key, in place of the one kept in the state folder."},
    {"CELLBRIDGE_STATE_DIR", "The state folder. The default is /var/lib/cellbridge for root, and "
                             "~/.local/state/cellbridge for other users."},
    {"CELLBRIDGE_TEMPLATE_DIR", "Where built templates are kept."},
};

/* Writes a line that roff shows exactly as it is. */
static void print_text(const char *text)
{
    fputs("\\&", stdout);
    for (const char *c = text; *c; c++) {
        if (*c == '\n')
            fputs("\n.PP\n\\&", stdout);
        else if (*c == '-')
            fputs("\\-", stdout);
        else if (*c == '\\' || *c == '\'' || *c == '`' || *c == '~' || *c == '^')
            printf("\\[char%d]", *c);
        else
            putchar(*c);
    }
    putchar('\n');
}

static void print_option(const cli_option *option)
{
    fputs(".TP\n\\fB", stdout);
    if (option->letter)
        printf("\\-%c\\fR, \\fB", option->letter);
    printf("\\-\\-%s\\fR \\fI%s\\fR\n", option->name, option->value ? option->value : "");
    print_text(option->help);
}

static void print_command(const cli_command *command)
{
    printf(".SS \"cellbridge %s %s\"\n%s.\n", command->name,
           command->operands ? command->operands : "", command->summary);
    if (command->description)
        print_text(command->description);

    const cli_option *options[COMMAND_MAX_OPTIONS];
    size_t count = command_options(command, options);
    for (size_t i = 0; i < count; i++)
        print_option(options[i]);

    for (const cli_example *example = command->examples; example && example->line; example++) {
        puts(".PP");
        print_text(example->purpose);
        puts(".RS\n.EX");
        print_text(example->line);
        puts(".EE\n.RE");
    }
}

static int run_manual(const cli_args *args, error *err)
{
    (void)args;
    (void)err;
    puts(".TH CELLBRIDGE 1 \"\" \"cellbridge " CELLBRIDGE_VERSION "\"\n"
         ".SH NAME\ncellbridge \\- " HELP_TAGLINE "\n"
         ".SH SYNOPSIS\n.B cellbridge\n.I COMMAND\n.RI [ OPTIONS ]\n"
         ".SH DESCRIPTION\n"
         "A template is a recipe for an environment. A sandbox is one isolated copy of it, with\n"
         "its own files, processes and network. A context is one kernel in a sandbox, and an\n"
         "execution is one cell run in a context. The bridge is the server that holds them all.\n"
         ".SH COMMANDS");
    AUTO_FREE const cli_command **commands = commands_listed();
    for (const cli_command **entry = commands; *entry; entry++)
        print_command(*entry);

    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < ARRAY_LEN(environment); i++) {
        printf(".TP\n.B %s\n", environment[i].name);
        print_text(environment[i].meaning);
    }
    puts(".SH \"EXIT STATUS\"\n"
         "0 on success, 1 if the command or the cell failed, 2 for a mistake in the arguments.");
    return CLI_OK;
}

static const cli_example examples[] = {
    {"Read it without installing it", "cellbridge manual | man -l -"},
    {0},
};

CLI_COMMAND(manual_command, .name = "manual", .summary = "Print the man page",
            .group = CLI_GROUP_BRIDGE, .examples = examples, .run = run_manual);
