#include "command/args.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/number.h"
#include "command/commands.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>

/* getopt_long reports a long option as its index plus this, clear of every letter. */
enum { LONG_OPTION_BASE = 256 };

struct cli_args {
    char **words;
    const cli_option *options[COMMAND_MAX_OPTIONS];
    const char **values[COMMAND_MAX_OPTIONS]; /* each ended by NULL; a flag's value is "" */
    size_t option_count;
    char **operands;
    size_t operand_count;
};

static void describe_to_getopt(const cli_args *args, struct option *long_forms, buffer *letters)
{
    buffer_add_text(letters, ":");
    for (size_t i = 0; i < args->option_count; i++) {
        const cli_option *option = args->options[i];
        long_forms[i] = (struct option){
            .name = option->name,
            .has_arg = option->value ? required_argument : no_argument,
            .val = LONG_OPTION_BASE + (int)i,
        };
        if (option->letter)
            buffer_printf(letters, "%c%s", option->letter, option->value ? ":" : "");
    }
}

static size_t index_of_code(const cli_args *args, int code)
{
    if (code >= LONG_OPTION_BASE)
        return code - LONG_OPTION_BASE;
    size_t index = 0;
    while (args->options[index]->letter != code)
        index++;
    return index;
}

static bool add_value(cli_args *args, size_t index, const char *value, error *err)
{
    const cli_option *option = args->options[index];
    const char **slot = args->values[index];
    if (*slot && option->value && !option->repeats)
        return error_set(err, ERR_INVALID, "--%s may be given only once", option->name);
    while (*slot && option->value)
        slot++;
    *slot = option->value ? value : "";
    return true;
}

static bool read_options(cli_args *args, int argc, char **argv, error *err)
{
    struct option long_forms[COMMAND_MAX_OPTIONS + 1] = {0};
    AUTO_BUFFER buffer letters = {0};
    describe_to_getopt(args, long_forms, &letters);

    int code;
    optind = 0;
    while ((code = getopt_long(argc, argv, buffer_string(&letters), long_forms, NULL)) != -1) {
        if (code == ':')
            return error_set(err, ERR_INVALID, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < LONG_OPTION_BASE)
            return error_set(err, ERR_INVALID, "unknown option -%c", optopt);
        if (code == '?')
            return error_set(err, ERR_INVALID, "unknown option %s", argv[optind - 1]);
        if (!add_value(args, index_of_code(args, code), optarg, err))
            return false;
    }
    args->operands = argv + optind;
    args->operand_count = argc - optind;
    return true;
}

/* In the pattern, a word in brackets is optional and one with "..." may repeat. */
static bool check_operands(const cli_args *args, const char *pattern, error *err)
{
    size_t named = 0;
    for (const char *word = pattern; *word; named++) {
        if (named >= args->operand_count && *word != '[')
            return error_set(err, ERR_INVALID, "missing %.*s", (int)strcspn(word, " ."), word);
        word += strcspn(word, " ");
        word += strspn(word, " ");
    }
    if (args->operand_count > named && !strstr(pattern, "..."))
        return error_set(err, ERR_INVALID, "unexpected argument '%s'", args->operands[named]);
    return true;
}

cli_args *args_parse(const cli_command *command, int argc, char **argv, error *err)
{
    cli_args *args = xalloc(sizeof *args);
    args->words = argv;
    args->option_count = command_options(command, args->options);
    for (size_t i = 0; i < args->option_count; i++)
        args->values[i] = xalloc((argc + 1) * sizeof(char *));

    const char *pattern = command->operands ? command->operands : "";
    if (read_options(args, argc, argv, err) &&
        (cli_flag(args, "help") || check_operands(args, pattern, err)))
        return args;
    args_free(args);
    return NULL;
}

void args_free(cli_args *args)
{
    for (size_t i = 0; args && i < args->option_count; i++)
        free(args->values[i]);
    free(args);
}

const char *const *args_words(const cli_args *args)
{
    return (const char *const *)args->words;
}

const char *const *cli_values(const cli_args *args, const char *name)
{
    size_t index = 0;
    while (index < args->option_count && strcmp(args->options[index]->name, name) != 0)
        index++;
    assert(index < args->option_count);
    return args->values[index];
}

const char *cli_value(const cli_args *args, const char *name)
{
    return cli_values(args, name)[0];
}

bool cli_flag(const cli_args *args, const char *name)
{
    return cli_value(args, name) != NULL;
}

bool cli_integer(const cli_args *args, const char *name, int64_t min, int64_t max, int64_t *out,
                 error *err)
{
    const char *text = cli_value(args, name);
    if (text && !number_parse(text, min, max, out))
        return error_set(err, ERR_INVALID,
                         "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                         name, min, max, text);
    return true;
}

json_t *cli_list(const cli_args *args, const char *name)
{
    json_t *list = cli_flag(args, name) ? json_array() : NULL;
    for (const char *const *value = cli_values(args, name); *value; value++)
        json_array_append_new(list, json_from_text(span_of(*value)));
    return list;
}

json_t *cli_pairs(const cli_args *args, const char *name, error *err)
{
    AUTO_JSON json_t *pairs = json_object();
    for (const char *const *pair = cli_values(args, name); *pair; pair++) {
        const char *equals = strchr(*pair, '=');
        if (!equals || equals == *pair ||
            json_object_setn_new(pairs, *pair, equals - *pair, json_string(equals + 1)) != 0) {
            error_format(err, ERR_INVALID, "--%s takes NAME=VALUE in UTF-8, not '%s'", name, *pair);
            return NULL;
        }
    }
    return TAKE(pairs);
}

const char *cli_operand(const cli_args *args, size_t index)
{
    return index < args->operand_count ? args->operands[index] : NULL;
}

void cli_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY);
    putchar('\n');
}

int cli_print_made(const cli_args *args, const json_t *reply, const char *field)
{
    if (!reply)
        return CLI_FAILED;
    if (cli_flag(args, "json"))
        cli_print_json(reply);
    else
        puts(json_get_string(reply, field) ?: "");
    return CLI_OK;
}
