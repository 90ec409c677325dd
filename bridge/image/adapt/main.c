/* Makes the image in which it runs fit for a sandbox. Run it as root.
 *
 *   adapt prepare
 *   adapt adopt VARIABLES WORKDIR USER     those of the image, with the first a JSON object
 *   adapt switch-root                      a step of a build through the API; it also prepares */
#include "base/json.h"
#include "image/adapt/adopt.h"
#include "image/adapt/prepare.h"
#include "image/adapt/switch_root.h"

#include <stdio.h>
#include <sys/stat.h>

static bool adopt(char **args, error *err)
{
    AUTO_JSON json_t *env = json_parse_object(span_of(args[0]), err);
    return env && adopt_root(env, args[1], args[2], err);
}

/* It answers as the step script does, which no shell could run at this point. */
static int switch_root_step(void)
{
    error err;
    bool is_done = switch_root(&err) && prepare_root(&err);
    if (!is_done)
        puts(err.message);
    fwrite(is_done ? "0" : "1", 2, 1, stderr);
    return !is_done;
}

static bool run(int argc, char **argv, error *err)
{
    if (argc == 2 && strcmp(argv[1], "prepare") == 0)
        return prepare_root(err);
    if (argc == 5 && strcmp(argv[1], "adopt") == 0)
        return adopt(argv + 2, err);
    return error_set(err, ERR_INVALID, "usage: adapt prepare|adopt|switch-root ARGUMENT...");
}

int main(int argc, char **argv)
{
    umask(022);
    setlinebuf(stdout);
    if (argc == 2 && strcmp(argv[1], "switch-root") == 0)
        return switch_root_step();
    error err;
    if (run(argc, argv, &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
