/* Shell completion. Each shell's script only calls the hidden `cellbridge complete`, which reads
 * the line so far from $COMP_LINE and prints the words that could come next. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "command/commands.h"

enum { MAX_WORDS = 256 };

#define BASH_SCRIPT "complete -o default -C 'cellbridge complete --' cellbridge\n"

static const struct {
    const char *shell;
    const char *script;
} scripts[] = {
    {"bash", BASH_SCRIPT},
    {"zsh", "autoload -U +X bashcompinit && bashcompinit\n" BASH_SCRIPT},
    {"fish", "complete -c cellbridge -a '(COMP_LINE=(commandline -cp) cellbridge complete)'\n"},
};

static void offer(span word, const char *typed)
{
    if (span_starts_with(word, typed))
        printf("%.*s\n", SPAN_ARGS(word));
}

/* Offers the word that follows `lead` ("" or "template ") in each command's name. */
static void offer_commands(const char *lead, const char *typed)
{
    AUTO_FREE const cli_command **commands = commands_listed();
    span previous = {0};
    for (const cli_command **entry = commands; *entry; entry++) {
        if (!span_starts_with(span_of((*entry)->name), lead))
            continue;
        const char *rest = (*entry)->name + strlen(lead);
        span word = {rest, strcspn(rest, " ")};
        if (!span_equal(word, previous))
            offer(word, typed);
        previous = word;
    }
}

/* What the option named by `word` takes, or NULL if it is no option with a value. */
static const char *value_wanted_by(const cli_command *command, const char *word)
{
    const cli_option *options[COMMAND_MAX_OPTIONS];
    size_t count = command_options(command, options);
    for (size_t i = 0; word[0] == '-' && word[1] && i < count; i++) {
        bool is_named = word[1] == '-' ? strcmp(word + 2, options[i]->name) == 0
                                       : word[1] == options[i]->letter && !word[2];
        if (is_named)
            return options[i]->value;
    }
    return NULL;
}

static void offer_options(const cli_command *command, const char *typed)
{
    const cli_option *options[COMMAND_MAX_OPTIONS];
    size_t count = command_options(command, options);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *word = xasprintf("--%s", options[i]->name);
        offer(span_of(word), typed);
    }
}

static void offer_sandboxes(const cli_args *args, const char *typed)
{
    error ignored = {0};
    AUTO_CLIENT client *c = client_open(args, &ignored);
    AUTO_JSON json_t *sandboxes =
        c ? client_get_pages(c, "/v2/sandboxes?limit=1000", &ignored) : NULL;
    size_t index;
    json_t *sandbox;
    json_array_foreach (sandboxes, index, sandbox)
        offer(span_of(json_get_string(sandbox, "sandboxID")), typed);
}

/* `words` are those finished so far, after the program's name. */
static void offer_next(const cli_args *args, char **words, size_t count, const char *typed)
{
    int name_words;
    const cli_command *command = count ? commands_find(words, &name_words) : NULL;
    if (!command) {
        AUTO_FREE char *lead = count ? xasprintf("%s ", words[0]) : xstrdup("");
        offer_commands(lead, typed);
        return;
    }
    const char *wanted = value_wanted_by(command, words[count - 1]);
    if (!wanted && typed[0] == '-') {
        offer_options(command, typed);
        return;
    }
    wanted = wanted ? wanted : command->operands;
    if (wanted && span_starts_with(span_of(wanted), "SANDBOX"))
        offer_sandboxes(args, typed);
}

static int run_complete(const cli_args *args, error *err)
{
    (void)err;
    const char *whole = getenv("COMP_LINE");
    const char *cursor = getenv("COMP_POINT");
    AUTO_FREE char *line = xstrndup(whole ? whole : "", cursor ? strtoul(cursor, NULL, 10) : MIB);

    char *words[MAX_WORDS + 1] = {0};
    size_t count = 0;
    char *rest = line;
    char *typed;
    while ((typed = strsep(&rest, " ")) && rest && count < MAX_WORDS) {
        if (*typed)
            words[count++] = typed;
    }
    if (count > 0)
        offer_next(args, words + 1, count - 1, typed);
    return CLI_OK;
}

CLI_COMMAND(complete_command, .name = "complete", .operands = "[WORD...]",
            .summary = "Print what could follow $COMP_LINE", .calls_bridge = true, .hidden = true,
            .run = run_complete);

static int run_completion(const cli_args *args, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
        if (strcmp(scripts[i].shell, cli_operand(args, 0)) == 0) {
            fputs(scripts[i].script, stdout);
            return CLI_OK;
        }
    }
    error_format(err, ERR_INVALID, "the shell must be bash, zsh or fish");
    return CLI_USAGE;
}

static const cli_example examples[] = {
    {"In ~/.bashrc", "eval \"$(cellbridge completion bash)\""},
    {0},
};

CLI_COMMAND(completion_command, .name = "completion", .operands = "SHELL",
            .summary = "Print the completion script for bash, zsh or fish",
            .group = CLI_GROUP_BRIDGE, .examples = examples, .run = run_completion);
