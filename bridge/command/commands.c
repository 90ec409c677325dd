#include "command/commands.h"

#include "base/alloc.h"

#include <assert.h>
#include <string.h>

/* The linker gathers every CLI_COMMAND between these two symbols. */
extern const cli_command *const first_entry[] __asm__("__start_cli_commands");
extern const cli_command *const end_of_entries[] __asm__("__stop_cli_commands");

static const cli_option json_option = {"json", .help = "print JSON, for scripts"};
static const cli_option help_option = {"help", .help = "show this help", .letter = 'h'};
static const cli_option bridge_options[] = {
    {"url", "URL", .help = "the bridge to call [$CELLBRIDGE_URL, else the one running here]"},
    {"state-dir", "DIR", .help = "where that bridge keeps its address and key"},
};

static int compare_commands(const void *left, const void *right)
{
    const cli_command *a = *(const cli_command *const *)left;
    const cli_command *b = *(const cli_command *const *)right;
    return a->group != b->group ? (int)a->group - (int)b->group : strcmp(a->name, b->name);
}

const cli_command **commands_listed(void)
{
    size_t count = 0;
    const cli_command **list = xalloc((end_of_entries - first_entry + 1) * sizeof(void *));
    for (const cli_command *const *entry = first_entry; entry < end_of_entries; entry++) {
        if (!(*entry)->hidden)
            list[count++] = *entry;
    }
    qsort(list, count, sizeof(void *), compare_commands);
    return list;
}

static const cli_command *find_by_name(const char *name)
{
    for (const cli_command *const *entry = first_entry; entry < end_of_entries; entry++) {
        if (strcmp((*entry)->name, name) == 0)
            return *entry;
    }
    return NULL;
}

const cli_command *commands_find(char *const *words, int *word_count)
{
    AUTO_FREE char *two_words = words[1] ? xasprintf("%s %s", words[0], words[1]) : NULL;
    const cli_command *command = two_words ? find_by_name(two_words) : NULL;
    *word_count = command ? 2 : 1;
    return command ? command : find_by_name(words[0]);
}

size_t command_options(const cli_command *command, const cli_option *out[COMMAND_MAX_OPTIONS])
{
    const size_t shared = ARRAY_LEN(bridge_options) + 2;
    size_t count = 0;
    for (const cli_option *option = command->options; option && option->name; option++) {
        assert(count + shared < COMMAND_MAX_OPTIONS);
        out[count++] = option;
    }
    if (command->has_json)
        out[count++] = &json_option;
    for (size_t i = 0; command->calls_bridge && i < ARRAY_LEN(bridge_options); i++)
        out[count++] = &bridge_options[i];
    out[count++] = &help_option;
    return count;
}

const char *command_group_title(cli_group group)
{
    static const char *const titles[CLI_GROUP_COUNT] = {
        [CLI_GROUP_RUN] = "Run code",
        [CLI_GROUP_SANDBOXES] = "Manage sandboxes",
        [CLI_GROUP_CONNECT] = "Connect other tools",
        [CLI_GROUP_TEMPLATES] = "Templates",
        [CLI_GROUP_TEAMS] = "Serve many customers",
        [CLI_GROUP_BRIDGE] = "Operate the bridge",
    };
    return titles[group];
}
