#include "builder/interpreter.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/host_program.h"
#include "builder/layout.h"
#include "builder/libraries.h"
#include "builder/step.h"
#include "builder/tree.h"

enum { OLDEST_MINOR_VERSION = 11 };

/* Only the interpreter knows where its parts lie. -S leaves any virtual environment out of it. */
static const char QUESTION[] =
    "import glob, json, os, sys, sysconfig\n"
    "library = os.path.dirname(os.__file__)\n"
    "wheels = [sysconfig.get_config_var('WHEEL_PKG_DIR'), library + '/ensurepip/_bundled']\n"
    "print(json.dumps({\n"
    "    'minor': sys.version_info[1],\n"
    "    'program': os.path.realpath(getattr(sys, '_base_executable', sys.executable)),\n"
    "    'library': library,\n"
    "    'library_in_prefix': os.path.relpath(library, sys.base_prefix),\n"
    "    'headers': sysconfig.get_config_var('INCLUDEPY'),\n"
    "    'modules': glob.glob(library + '/lib-dynload/*.so'),\n"
    "    'pip': [w for d in wheels if d for w in sorted(glob.glob(d + '/pip-*.whl'))],\n"
    "}))";

static const char COMPILE_LIBRARY[] =
    LAYOUT_PYTHON "/bin/python3 -W ignore -m compileall -qq -j 0 " LAYOUT_PYTHON " || true";

static const char MAKE_VENV[] = LAYOUT_PYTHON
    "/bin/python3 -m venv --without-pip " LAYOUT_VENV "\n"
    "python " LAYOUT_SCRATCH "/pip.whl/pip install --ignore-installed --no-deps --progress-bar off"
    " -r " LAYOUT_SCRATCH "/requirements.txt\n"
    "cd " LAYOUT_VENV "/lib/python*/site-packages\n"
    /* The kernel falls back on this copy when a user removes or replaces what it needs. It can do
     * without jedi, whose thousands of files every later stage would copy. */
    "cp -al . ../../kernel-packages && rm -r ../../kernel-packages/pip* "
    "../../kernel-packages/jedi*\n"
    "echo " PATHS_RUNTIME_MOUNT "/python > cellbridge.pth";

static const char *const NOT_STANDARD_LIBRARY[] = {
    "/site-packages",      "/dist-packages",       "/test", "/sitecustomize.py",
    "/EXTERNALLY-MANAGED", "/config-*/libpython*", NULL,
};

bool interpreter_describe(const plan *p, fingerprint *inputs, error *err)
{
    AUTO_FREE char *program = realpath(p->python, NULL);
    if (!program)
        return error_errno(err, errno, "find the Python interpreter %s", p->python);
    fingerprint_add_text(inputs, program);
    fingerprint_add_listing(inputs, program, NULL);
    AUTO_FREE char *requirements = plan_common_path("requirements.txt");
    return fingerprint_add_files(inputs, requirements, err);
}

static json_t *ask_interpreter(const char *python, error *err)
{
    AUTO_BUFFER buffer text = {0};
    if (!host_program_output((const char *[]){python, "-I", "-S", "-c", QUESTION, NULL}, NULL,
                             &text, err))
        return NULL;
    AUTO_JSON json_t *facts = json_parse_object(buffer_span(&text), NULL);
    if (json_get_integer(facts, "minor", 0) < OLDEST_MINOR_VERSION)
        error_format(err, ERR_UNSUPPORTED,
                     "%s is not Python 3.%d or later; --python chooses another", python,
                     OLDEST_MINOR_VERSION);
    else if (json_array_size(json_object_get(facts, "pip")) == 0)
        error_format(err, ERR_UNSUPPORTED, "%s has no ensurepip; on Debian, install python3-venv",
                     python);
    else
        return TAKE(facts);
    return NULL;
}

static bool copy_interpreter(const draft *d, const json_t *facts, error *err)
{
    int minor = (int)json_get_integer(facts, "minor", 0);
    AUTO_FREE char *name = xasprintf("python3.%d", minor);
    AUTO_FREE char *program = xasprintf("%s/bin/%s", LAYOUT_PYTHON, name);
    AUTO_FREE char *headers = xasprintf("%s/include/%s", LAYOUT_PYTHON, name);
    AUTO_FREE char *library =
        xasprintf("%s/%s", LAYOUT_PYTHON, json_get_string(facts, "library_in_prefix"));
    const char *host_headers = json_get_string(facts, "headers");
    tree_copy_options options = {.follow_links = true, .skip = NOT_STANDARD_LIBRARY};
    return tree_copy(json_get_string(facts, "program"), d->root_fd, program, &options, err) &&
           tree_link(d->root_fd, LAYOUT_PYTHON "/bin/python3", name, err) &&
           tree_copy(json_get_string(facts, "library"), d->root_fd, library, &options, err) &&
           (!host_headers || access(host_headers, F_OK) < 0 ||
            tree_copy(host_headers, d->root_fd, headers, &options, err));
}

static bool make_venv(const draft *d, const json_t *facts, error *err)
{
    const char *pip = json_string_value(json_array_get(json_object_get(facts, "pip"), 0));
    AUTO_FREE char *requirements = plan_common_path("requirements.txt");
    tree_copy_options options = {.owner = TREE_USER};
    return tree_copy(pip, d->root_fd, LAYOUT_SCRATCH "/pip.whl", &options, err) &&
           tree_copy(requirements, d->root_fd, LAYOUT_SCRATCH "/requirements.txt", &options, err) &&
           (step_run(d, MAKE_VENV, NULL, &(step_options){.downloads = true}, err) ||
            error_wrap(err, "install the Python kernel's packages"));
}

bool interpreter_install(const draft *d, error *err)
{
    AUTO_JSON json_t *facts = ask_interpreter(d->plan->python, err);
    if (!facts)
        return false;
    AUTO_JSON json_t *binaries = json_pack("[O]", json_object_get(facts, "program"));
    json_array_extend(binaries, json_object_get(facts, "modules"));
    return copy_interpreter(d, facts, err) && libraries_install(d, binaries, err) &&
           step_run(d, COMPILE_LIBRARY, NULL, &(step_options){.as_root = true}, err) &&
           make_venv(d, facts, err);
}
