#include "command/help.h"

#include "base/alloc.h"
#include "command/commands.h"

#include <string.h>

enum { PAGE_COLUMNS = 80, COMMAND_COLUMNS = 22, OPTION_COLUMNS = 28 };

/* Fills lines with words. The cursor is at column `indent` already. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
    int column = indent;
    while (*text) {
        int len = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + len > PAGE_COLUMNS)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", len, text);
        text += len;
        if (*text == '\n')
            column = fprintf(out, "\n\n%*s", indent, "") - 2;
        text += strspn(text, " \n");
    }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *term, int columns, const char *text)
{
    int used = fprintf(out, "  %s", term);
    if (used + 2 > columns)
        fprintf(out, "\n%*s", columns, "");
    else
        fprintf(out, "%*s", columns - used, "");
    print_wrapped(out, text, columns);
}

static bool begins_with_word(const char *name, const char *word)
{
    size_t len = strlen(word);
    return strncmp(name, word, len) == 0 && name[len] == ' ';
}

bool help_list_commands(FILE *out, const char *first_word)
{
    AUTO_FREE const cli_command **commands = commands_listed();
    const cli_command *previous = NULL;
    for (const cli_command **entry = commands; *entry; entry++) {
        const cli_command *command = *entry;
        if (first_word && !begins_with_word(command->name, first_word))
            continue;
        if (!previous)
            fputs("cellbridge: " HELP_TAGLINE "\n\nUsage: cellbridge COMMAND [OPTIONS]\n", out);
        if (!previous || previous->group != command->group)
            fprintf(out, "\n%s:\n", command_group_title(command->group));
        print_entry(out, command->name, COMMAND_COLUMNS, command->summary);
        previous = command;
    }
    if (previous)
        fputs("\nTry: cellbridge exec -c 'print(6 * 7)'\n"
              "`cellbridge COMMAND --help` has options and examples; --version, the version.\n",
              out);
    return previous != NULL;
}

static void print_option(FILE *out, const cli_option *option)
{
    char short_form[] = {'-', option->letter, ',', '\0'};
    AUTO_FREE char *term = xasprintf("%3s --%s%s%s", option->letter ? short_form : "", option->name,
                                     option->value ? " " : "", option->value ? option->value : "");
    AUTO_FREE char *text = xasprintf("%s%s", option->help, option->repeats ? " (repeatable)" : "");
    print_entry(out, term, OPTION_COLUMNS, text);
}

void help_describe_command(FILE *out, const cli_command *command)
{
    fprintf(out, "Usage: cellbridge %s [OPTIONS]%s%s\n\n%s.\n", command->name,
            command->operands ? " " : "", command->operands ? command->operands : "",
            command->summary);
    if (command->description) {
        fputc('\n', out);
        print_wrapped(out, command->description, 0);
    }

    const cli_option *options[COMMAND_MAX_OPTIONS];
    size_t count = command_options(command, options);
    fputs("\nOptions:\n", out);
    for (size_t i = 0; i < count; i++)
        print_option(out, options[i]);

    if (command->examples)
        fputs("\nExamples:\n", out);
    for (const cli_example *example = command->examples; example && example->line; example++)
        fprintf(out, "  # %s\n  %s\n", example->purpose, example->line);
}
