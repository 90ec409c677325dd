#include "image/adapt/interpreters.h"

#include "base/alloc.h"
#include "base/json.h"
#include "image/program.h"

#include <glob.h>
#include <stdio.h>

/* The kernel's native module is built for the stable interface of CPython, which has a lock. */
static const char QUESTION[] =
    "import sys, sysconfig\n"
    "if sys.version_info < (3, 11):\n"
    "    sys.exit('it is older than 3.11')\n"
    "if sys.implementation.name != 'cpython' or sysconfig.get_config_var('Py_GIL_DISABLED'):\n"
    "    sys.exit('it is not the standard build of CPython')\n"
    "import asyncio, json, os, site\n"
    "sites = site.getsitepackages()\n"
    "print(json.dumps(dict(\n"
    "    executable=sys.executable,\n"
    "    tag=int('%d%d' % sys.version_info[:2]),\n"
    "    venv=sys.prefix if sys.prefix != sys.base_prefix else None,\n"
    "    path=sys.path,\n"
    "    site=([s for s in sites if os.path.isdir(s) and s.startswith(sys.prefix)] or sites)[-1],\n"
    "    user_base=site.getuserbase(),\n"
    "    user_site=site.getusersitepackages(),\n"
    "    is_managed=os.path.exists(sysconfig.get_path('stdlib') + '/EXTERNALLY-MANAGED'),\n"
    ")))";

/* Where images keep an environment that only their entry point would activate. */
static const char USUAL_FOLDERS[] = "/opt/conda/bin:/opt/venv/bin";

/* The names that users type come first, wherever they are. */
static const char *const PATTERNS[] = {"python{3,}", "python3.[1-9][0-9]"};

/* The image's own start-up code may print too. */
static json_t *read_answer(const char *output)
{
    const char *line = strstr(output, "{\"executable\"") ?: "";
    AUTO_JSON json_t *python = json_parse_object((span){line, strcspn(line, "\n")}, NULL);
    return json_get_string(python, "executable") && json_get_string(python, "site") &&
                   json_get_string(python, "user_base") && json_get_string(python, "user_site")
               ? TAKE(python)
               : NULL;
}

json_t *interpreters_ask(const char *program, const json_t *env)
{
    AUTO_BUFFER buffer output = {0};
    error err = {ERR_INVALID, "it gave no answer"};
    json_t *python = program_run(PROGRAM_ARGV(program, "-c", QUESTION), env, &output, &err)
                         ? read_answer(buffer_string(&output))
                         : NULL;
    if (python)
        return python;
    while (output.len > 0 && output.data[output.len - 1] == '\n')
        output.len--;
    const char *text = buffer_string(&output);
    const char *last_break = strrchr(text, '\n');
    printf("Not using %s: %s\n", program, last_break ? last_break + 1 : *text ? text : err.message);
    return NULL;
}

/* Two virtual environments may be links to one interpreter, so the folder counts too. */
static bool is_new(json_t *tried, const char *folder, const char *program)
{
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    AUTO_FREE char *real = realpath(program, NULL);
    if (!real_folder || !real)
        return false;
    AUTO_FREE char *identity = xasprintf("%s:%s", real_folder, real);
    return !json_object_get(tried, identity) &&
           json_object_set_new_nocheck(tried, identity, json_true()) == 0;
}

static json_t *find_in(const char *folder, size_t pattern, const json_t *env, json_t *tried)
{
    AUTO_FREE char *wanted = xasprintf("%s/%s", folder, PATTERNS[pattern]);
    AUTO(globfree) glob_t found = {0};
    glob(wanted, GLOB_BRACE, NULL, &found);
    json_t *python = NULL;
    for (size_t i = 0; !python && i < found.gl_pathc; i++) {
        /* Of numbered ones, the newest. */
        const char *program = found.gl_pathv[pattern == 0 ? i : found.gl_pathc - 1 - i];
        python = is_new(tried, folder, program) ? interpreters_ask(program, env) : NULL;
    }
    return python;
}

json_t *interpreters_find(const json_t *env)
{
    AUTO_JSON json_t *tried = json_object();
    json_t *python = NULL;
    for (size_t pattern = 0; !python && pattern < ARRAY_LEN(PATTERNS); pattern++) {
        AUTO_FREE char *folders =
            xasprintf("%s/bin:%s/bin:%s:%s", json_get_string(env, "VIRTUAL_ENV") ?: "unset",
                      json_get_string(env, "CONDA_PREFIX") ?: "unset",
                      json_get_string(env, "PATH") ?: "", USUAL_FOLDERS);
        for (char *rest = folders, *folder; !python && (folder = strsep(&rest, ":"));)
            python = *folder == '/' ? find_in(folder, pattern, env, tried) : NULL;
    }
    return python;
}
