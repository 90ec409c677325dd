#include "image/adapt/kernels.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/string_list.h"
#include "image/adapt/glibc.h"
#include "image/adapt/interpreters.h"
#include "image/files.h"
#include "image/program.h"

#include <glob.h>
#include <stdio.h>

#define DRIVER PATHS_RUNTIME_MOUNT "/bin/driver"
#define KERNEL_PACKAGE_FOLDER PATHS_RUNTIME_MOUNT "/python"
/* Ends the loader's list of folders, and is followed by the program's argv[0] and its file. */
#define THEN_NAME "\"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" --argv0 "

static const char LAUNCHER[] = IMAGE_LAUNCHERS "/python";
static const char PIP[] = IMAGE_PACKAGES "/pip";

/* Ours come last, so that cells import the image's version of a package. The image may have a
 * sitecustomize that hides ours. */
static const char PATH_FILE[] =
    KERNEL_PACKAGE_FOLDER "\n" IMAGE_PACKAGES "\n"
                          "import sys; f = open('" KERNEL_PACKAGE_FOLDER
                          "/sitecustomize.py'); exec(f.read(), {}); f.close()\n";

static char *shell_word(const char *text)
{
    AUTO_BUFFER buffer word = {0};
    buffer_add_text(&word, "'");
    for (; *text; text++)
        buffer_add(&word, *text == '\'' ? SPAN("'\\''") : (span){text, 1});
    buffer_add_text(&word, "'");
    return buffer_take_string(&word);
}

/* Gives the name that the link `python3` expects a program to have. */
static bool name_our_interpreter(bool has_old_glibc, error *err)
{
    char name[64] = "";
    if (readlink(IMAGE_OUR_PYTHON "/bin/python3", name, sizeof name - 1) < 0)
        return error_errno(err, errno, "find " IMAGE_OUR_PYTHON);
    AUTO_FREE char *program = xasprintf(IMAGE_OUR_PYTHON "/bin/%s", name);
    if (has_old_glibc)
        return files_write_script(program,
                                  "exec " IMAGE_LOADER ":" IMAGE_PYTHON_LIBRARIES THEN_NAME
                                  "\"$0\" " IMAGE_OUR_INTERPRETER " \"$@\"",
                                  err);
    return file_remove_tree(AT_FDCWD, program, err) &&
           (link(IMAGE_OUR_INTERPRETER, program) == 0 || error_errno(err, errno, "%s", program));
}

static json_t *bring_python(const json_t *env, bool has_old_glibc, error *err)
{
    const char *const *make_venv = PROGRAM_ARGV((IMAGE_OUR_PYTHON "/bin/python3"), "-m", "venv",
                                                "--without-pip", (KERNELS_OUR_VENV));
    if (!name_our_interpreter(has_old_glibc, err))
        return NULL;
    json_t *python = program_run(make_venv, env, NULL, NULL)
                         ? interpreters_ask(KERNELS_OUR_VENV "/bin/python", env)
                         : NULL;
    if (!python)
        error_format(err, ERR_UNSUPPORTED, "cellbridge's Python does not run in this image.");
    return python;
}

/* An image's Python on an older glibc can load the kernel only if it is started on the host's. */
static bool write_launchers(const char *executable, bool has_old_glibc, bool is_ours, error *err)
{
    AUTO_FREE char *name = shell_word(executable);
    AUTO_FREE char *real = realpath(executable, NULL);
    AUTO_FREE char *file = shell_word(real ?: executable);
    AUTO_FREE char *start = has_old_glibc && !is_ours
                                ? xasprintf(IMAGE_LOADER THEN_NAME "%s %s", name, file)
                                : xstrdup(name);
    AUTO_FREE char *launcher =
        xasprintf("case $PATH in " IMAGE_SHIMS ":*) ;; *) PATH=" IMAGE_SHIMS ":$PATH ;; esac\n"
                  "exec %s -Xcellbridge_home=" IMAGE_TOP " \"$@\"",
                  start);
    AUTO_FREE char *python = xasprintf("exec %s \"$@\"", name);
    AUTO_FREE char *pip = xasprintf("exec %s -m pip \"$@\"", name);
    const char *const scripts[][2] = {
        {LAUNCHER, launcher},
        {IMAGE_LAUNCHERS "/driver", has_old_glibc ? "exec " IMAGE_LOADER THEN_NAME DRIVER " " DRIVER
                                                    " \"$@\""
                                                  : "exec " DRIVER " \"$@\""},
        {IMAGE_SHIMS "/python", python},
        {IMAGE_SHIMS "/python3", python},
        {IMAGE_SHIMS "/pip", pip},
        {IMAGE_SHIMS "/pip3", pip},
    };
    for (size_t i = 0; i < ARRAY_LEN(scripts); i++)
        if (!files_write_script(scripts[i][0], scripts[i][1], err))
            return false;
    return true;
}

/* As NAME==VERSION, those of the kernel's packages that are compiled for another Python. */
static json_t *find_mismatched(int64_t tag)
{
    AUTO(globfree) glob_t wheels = {0};
    glob(IMAGE_PACKAGES "/*-*.dist-info/WHEEL", 0, NULL, &wheels);
    json_t *wanted = json_array();
    for (size_t i = 0; i < wheels.gl_pathc; i++) {
        AUTO_FREE char *facts = files_read(wheels.gl_pathv[i]);
        const char *line = strstr(facts, "\nTag: cp");
        const char *abi = line ? strchrnul(line, '-') : "";
        if (!span_starts_with(span_of(abi), "-cp") || strtol(abi + strlen("-cp"), NULL, 10) == tag)
            continue;
        char *version = wheels.gl_pathv[i] + sizeof IMAGE_PACKAGES;
        version[strlen(version) - strlen(".dist-info/WHEEL")] = '\0';
        const char *name = strsep(&version, "-");
        json_array_append_new(wanted, json_sprintf("%s==%s", name, version));
    }
    return wanted;
}

static bool fetch_mismatched(const json_t *python, const json_t *env, error *err)
{
    AUTO_JSON json_t *wanted = find_mismatched(json_get_integer(python, "tag", 0));
    if (json_array_size(wanted) == 0)
        return true;
    AUTO_JSON json_t *command =
        json_pack("[ssssssssss]", json_get_string(python, "executable"), "-I", PIP, "install",
                  "--disable-pip-version-check", "--no-deps", "--only-binary=:all:", "--upgrade",
                  "--progress-bar=off", "--target=" IMAGE_PACKAGES);
    json_array_extend(command, wanted);
    AUTO_STRING_LIST char **argv = string_list_from_array(command);
    /* This process has the settings for downloads. */
    AUTO_BUFFER buffer own = {0};
    for (char **variable = environ; *variable; variable++)
        buffer_append(&own, *variable, strlen(*variable) + 1);
    AUTO_JSON json_t *both = string_list_parse_env(buffer_span(&own));
    json_object_update_missing(both, (json_t *)env);
    return program_run((const char *const *)argv, both, NULL, NULL) ||
           error_set(err, ERR_UNAVAILABLE,
                     "The kernel's packages for the image's Python could not be fetched.");
}

static bool add_packages(const json_t *python, const json_t *env, error *err)
{
    AUTO_FREE char *path_file = xasprintf("%s/zzz-cellbridge.pth", json_get_string(python, "site"));
    if (!files_replace(path_file, PATH_FILE, err) || !fetch_mismatched(python, env, err))
        return false;
    if (!program_run(PROGRAM_ARGV(LAUNCHER, "-P", "-c", "import cellbridge_kernel._native"), env,
                     NULL, NULL))
        return error_set(err, ERR_UNSUPPORTED, "The kernel cannot be loaded by %s.",
                         json_get_string(python, "executable"));
    /* Images often come without bytecode, and `user` cannot write it. */
    AUTO_JSON json_t *compiling = json_copy((json_t *)env);
    json_object_del(compiling, "PYTHONDONTWRITEBYTECODE");
    AUTO_BUFFER buffer ignored = {0};
    program_run(PROGRAM_ARGV(LAUNCHER, "-P", "-c", "import cellbridge_kernel.kernel"), compiling,
                &ignored, NULL);
    return true;
}

json_t *kernels_install(const json_t *env, error *err)
{
    bool has_old_glibc = glibc_is_older();
    AUTO_JSON json_t *python = interpreters_find(env);
    bool is_ours = !python;
    if ((!has_old_glibc && !glibc_add_libraries(is_ours, err)) ||
        (is_ours && !(python = bring_python(env, has_old_glibc, err))))
        return NULL;
    const char *executable = json_get_string(python, "executable");
    printf("Cells run on %s\n", executable);
    return write_launchers(executable, has_old_glibc, is_ours, err) &&
                   add_packages(python, env, err)
               ? TAKE(python)
               : NULL;
}
