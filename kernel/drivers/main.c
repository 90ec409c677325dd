/* driver LANGUAGE.json -f CONNECTION_FILE: a Jupyter kernel for any interpreter whose script speaks
 * protocol.h. The file holds its "argv", where "./" means the file's folder, its "info", and
 * perhaps "interactive". */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/string_list.h"
#include "drivers/driver.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>

static json_t *read_language(const char *path, error *err)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, MIB, &text, err))
        return NULL;
    AUTO_JSON json_t *language = json_parse_object(buffer_span(&text), err);
    json_t *argv = NULL;
    if (!language || !json_field_string_list(language, "argv", &argv, err)) {
        error_prefix(err, "%s", path);
        return NULL;
    }
    if (json_array_size(argv) == 0 || !json_is_object(json_object_get(language, "info"))) {
        error_format(err, ERR_INVALID, "%s needs an argv and an info", path);
        return NULL;
    }
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    for (size_t i = 0; i < json_array_size(argv); i++) {
        const char *argument = json_string_value(json_array_get(argv, i));
        if (span_starts_with(span_of(argument), "./"))
            json_array_set_new(argv, i, json_sprintf("%s%s", folder, argument + 1));
    }
    return TAKE(language);
}

static bool serve(int argc, char **argv, error *err)
{
    if (argc < 2)
        return error_set(err, ERR_INVALID, "usage: driver LANGUAGE.json -f CONNECTION_FILE");
    kernel_options options;
    AUTO_JSON json_t *language = read_language(argv[1], err);
    if (!language || !kernel_parse_arguments(argc, argv, &options, err))
        return false;
    json_t *info = json_object_get(language, "info");
    json_object_set_new(info, "implementation", json_string("cellbridge"));
    json_object_set_new(info, "implementation_version", json_string(CELLBRIDGE_VERSION));
    AUTO_FREE char *info_text = json_dumps(info, JSON_COMPACT);
    AUTO_STRING_LIST char **command = string_list_from_array(json_object_get(language, "argv"));
    bool is_interactive = json_is_true(json_object_get(language, "interactive"));
    return driver_serve(&options, info_text, command, is_interactive, err);
}

int main(int argc, char **argv)
{
    /* Interrupts go to the whole process group, and are meant for the others in it. */
    signal(SIGINT, SIG_IGN);
    error err = {0};
    if (serve(argc, argv, &err))
        return EXIT_SUCCESS;
    fprintf(stderr, "driver: %s\n", err.message);
    return EXIT_FAILURE;
}
