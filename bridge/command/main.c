/* Of cellbridge and cellbridge-server, which differ in the commands that are linked in: finds the
 * command, parses its arguments, and reports its failure. */
#include "command/args.h"
#include "command/commands.h"
#include "command/help.h"
#include "command/interrupt.h"
#include "command/terminal.h"

#include <sodium.h>
#include <string.h>

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int report_unknown_command(char *const *words)
{
    if (words[1] && asks_for_help(words[1]) && help_list_commands(stdout, words[0]))
        return CLI_OK;
    if (!help_list_commands(stderr, words[0]))
        fprintf(stderr, "cellbridge: unknown command '%s'; `cellbridge --help` lists them\n",
                words[0]);
    return CLI_USAGE;
}

static int run_command(const cli_command *command, int argc, char **argv, bool only_help)
{
    error err = {0};
    cli_args *args = only_help ? NULL : args_parse(command, argc, argv, &err);
    int status = CLI_USAGE;
    if (only_help || (args && cli_flag(args, "help"))) {
        help_describe_command(stdout, command);
        status = CLI_OK;
    } else if (args) {
        status = command->run(args, &err);
    }
    args_free(args);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == CLI_OK) {
        error_format_errno(&err, errno, "write to standard output");
        status = CLI_FAILED;
    }
    interrupt_deliver();
    if (status != CLI_OK && err.code != ERR_NONE)
        terminal_say("cellbridge %s: %s", command->name, err.message);
    if (status == CLI_USAGE && err.code != ERR_NONE)
        fprintf(stderr, "Try `cellbridge %s --help`.\n", command->name);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        help_list_commands(stderr, NULL);
        return CLI_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("cellbridge " CELLBRIDGE_VERSION);
        return CLI_OK;
    }
    bool only_help = asks_for_help(argv[1]);
    char **words = only_help ? argv + 2 : argv + 1;
    if (!words[0]) {
        help_list_commands(stdout, NULL);
        return CLI_OK;
    }

    int word_count;
    const cli_command *command = commands_find(words, &word_count);
    if (!command)
        return report_unknown_command(words);
    if (sodium_init() < 0) {
        fputs("cellbridge: libsodium could not start\n", stderr);
        return CLI_FAILED;
    }
    return run_command(command, argc - word_count, argv + word_count, only_help);
}
