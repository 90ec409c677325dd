/* `cellbridge exec`: runs a cell or a notebook, in a sandbox made for it or in a given one. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/cell_printer.h"
#include "cli/copy.h"
#include "cli/new_sandbox.h"
#include "cli/notebook.h"
#include "cli/units.h"
#include "command/interrupt.h"
#include "command/terminal.h"
#include "templates/languages.h"

#define MAX_INPUT_BYTES GIB
#define NOTEBOOK_EXTENSION ".ipynb"

/* What to run, read and checked before any sandbox is made. */
typedef struct {
    const cli_args *args;
    const char *output_dir;
    buffer code;
    notebook *book;
    cell_runner runner;
    json_t *create_request;
    baseline *baseline; /* NULL if nothing is to be downloaded */
} job;

static void job_release(job *j)
{
    buffer_release(&j->code);
    notebook_release(&j->book);
    json_decref(j->create_request);
    baseline_free(j->baseline);
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcasecmp(dot, extension) == 0;
}

static const char *language_of_file(const char *path)
{
    static const char *const languages[][2] = {
        {".js", "javascript"}, {".mjs", "javascript"}, {".ts", "typescript"}, {".sh", "bash"},
        {".r", "r"},           {".java", "java"},      {".rb", "ruby"},       {".cpp", "cpp"},
    };
    for (size_t i = 0; i < ARRAY_LEN(languages); i++) {
        if (has_extension(path, languages[i][0]))
            return languages[i][1];
    }
    return NULL;
}

static bool read_options(job *j, error *err)
{
    const cli_args *args = j->args;
    if (cli_flag(args, "code") && cli_operand(args, 0))
        return error_set(err, ERR_INVALID, "give either -c or a file, not both");
    if (!cli_flag(args, "code") && !cli_operand(args, 0) && isatty(STDIN_FILENO))
        return error_set(err, ERR_INVALID, "nothing to run: give -c CODE, a file, or piped code");
    if (cli_flag(args, "for-model") && cli_flag(args, "json"))
        return error_set(err, ERR_INVALID, "give either --for-model or --json, not both");
    if (!new_sandbox_check_options(args, err))
        return false;

    int64_t timeout_s = 0;
    if (cli_flag(args, "timeout") &&
        !units_parse_duration(cli_value(args, "timeout"), &timeout_s, err))
        return false;
    if (__builtin_mul_overflow(timeout_s, 1000, &j->runner.timeout_ms))
        return error_set(err, ERR_INVALID, "--timeout is too long");
    j->runner.context_id = cli_value(args, "context");
    j->output_dir = cli_flag(args, "output-dir") ? cli_value(args, "output-dir") : ".";
    if (!*j->output_dir)
        return error_set(err, ERR_INVALID, "--output-dir is empty");

    for (const char *const *path = cli_values(args, "download"); *path; path++) {
        if (!**path)
            return error_set(err, ERR_INVALID, "--download is empty");
    }
    j->create_request = new_sandbox_request(args, err);
    return j->create_request &&
           mount_option_check_copying(args, json_object_get(j->create_request, "mounts"), err);
}

static bool read_code(job *j, error *err)
{
    const char *path = cli_operand(j->args, 0);
    bool is_file = path && strcmp(path, "-") != 0;
    if (cli_flag(j->args, "code"))
        buffer_add_text(&j->code, cli_value(j->args, "code"));
    else if (!(is_file ? file_read(AT_FDCWD, path, MAX_INPUT_BYTES, &j->code, err)
                       : file_read_all(STDIN_FILENO, MAX_INPUT_BYTES, &j->code, err)))
        return false;

    if (has_extension(path, NOTEBOOK_EXTENSION) &&
        !(j->book = notebook_parse(utf8_skip_bom(buffer_span(&j->code)), err)))
        return error_wrap(err, "%s", path);
    j->runner.skips_table_data = !j->book && !cli_flag(j->args, "json");
    j->runner.language = cli_value(j->args, "language");
    if (!j->runner.language && !j->runner.context_id)
        j->runner.language = j->book ? notebook_language(j->book) : language_of_file(path);
    return true;
}

/* Without --template, a language that the default one lacks gets a built template that has it. */
static void choose_template(job *j)
{
    if (!j->runner.language || cli_flag(j->args, "template"))
        return;
    AUTO_JSON json_t *languages = template_languages(template_catalog());
    const char *language;
    json_t *offer;
    json_object_foreach (languages, language, offer) {
        if (strcasecmp(language, j->runner.language) == 0)
            json_object_set(j->create_request, "templateID", json_object_get(offer, "template"));
    }
}

/* A file that two editors have saved may end only some of its lines with CRLF. */
static void use_unix_line_ends(buffer *code)
{
    size_t kept = 0;
    for (size_t i = 0; i < code->len; i++) {
        if (code->data[i] != '\r' || i + 1 == code->len || code->data[i + 1] != '\n')
            code->data[kept++] = code->data[i];
    }
    code->len = kept;
}

static bool run_notebook(job *j, bool *succeeded, error *err)
{
    const char *name = basename(cli_operand(j->args, 0));
    int stem_len = (int)(strlen(name) - strlen(NOTEBOOK_EXTENSION));
    AUTO_FREE char *path = xasprintf("%s/%.*s.executed.ipynb", j->output_dir, stem_len, name);
    if (!notebook_run(j->book, &j->runner, succeeded, err))
        return false;
    AUTO_BUFFER buffer text = {0};
    notebook_write(j->book, &text);
    /* In a mounted folder, a cell may have left a link under that name. */
    if (!file_make_parents(AT_FDCWD, path, 0777, err) ||
        !file_replace(AT_FDCWD, path, buffer_span(&text), 0666, err))
        return false;
    terminal_say("Saved %s", path);
    return true;
}

static bool run_code(job *j, bool *succeeded, error *err)
{
    cell_outcome outcome;
    use_unix_line_ends(&j->code);
    bool has_ended = cell_run(&j->runner, buffer_span(&j->code), &outcome, err);
    *succeeded = outcome.succeeded;
    return has_ended;
}

static bool run_in_sandbox(job *j, error *err)
{
    j->baseline = cli_flag(j->args, "download") ? baseline_new() : NULL;
    const copier between = {j->runner.bridge, j->runner.sandbox, .baseline = j->baseline};
    for (const char *const *path = cli_values(j->args, "upload"); *path; path++) {
        if (!copy_in(&between, *path, "./", err))
            return false;
    }
    bool succeeded;
    if (!(j->book ? run_notebook : run_code)(j, &succeeded, err))
        return false;

    /* What a failed cell did write is worth having, and one missing file costs no other. */
    AUTO_FREE char *target = xasprintf("%s/", j->output_dir);
    for (const char *const *path = cli_values(j->args, "download"); *path; path++) {
        error failure = {0};
        if (!copy_out(&between, *path, target, &failure)) {
            terminal_say("cellbridge exec: %s", failure.message);
            succeeded = false;
        }
    }
    return succeeded;
}

static int run_exec(const cli_args *args, error *err)
{
    AUTO(job_release) job j = {.args = args};
    if (!read_options(&j, err))
        return CLI_USAGE;
    if (!read_code(&j, err))
        return CLI_FAILED;
    choose_template(&j);

    const char *given_id = cli_value(args, "sandbox");
    const json_t *mounts = json_object_get(j.create_request, "mounts");
    AUTO_CLIENT client *c =
        given_id ? client_open(args, err) : client_open_or_start(args, FOR_ONE_KERNEL, mounts, err);
    if (!c)
        return CLI_FAILED;
    interrupt_defer();
    AUTO_JSON json_t *sandbox =
        given_id ? client_connect(c, given_id, err) : new_sandbox_create(c, j.create_request, err);
    if (!sandbox)
        return CLI_FAILED;

    cell_printer printer = {
        .bridge = c,
        .sandbox = sandbox,
        .image_dir = j.book ? NULL : j.output_dir,
        .as_json = cli_flag(args, "json"),
        .for_model = cli_flag(args, "for-model"),
        .warns_of_files = !given_id && !cli_flag(args, "download"),
        .mounts = mounts,
    };
    j.runner.bridge = c;
    j.runner.sandbox = sandbox;
    j.runner.on_event = cell_printer_show;
    j.runner.data = &printer;
    bool succeeded = run_in_sandbox(&j, err);

    error left = {0};
    if (!given_id && !client_kill(c, sandbox, &left) && left.code != ERR_NOT_FOUND &&
        !client_is_private(c))
        terminal_say("cellbridge exec: sandbox %s was not deleted: %s",
                     json_get_string(sandbox, "sandboxID"), left.message);
    return succeeded ? CLI_OK : CLI_FAILED;
}

static const cli_option options[] = {
    {"code", "CODE", .help = "the cell itself", .letter = 'c'},
    {"language", "NAME", .help = "the cell's language [by the file's extension, else python]",
     .letter = 'l'},
    {"upload", "FILE", .help = "first copy this file or folder to the working folder",
     .letter = 'u', .repeats = true},
    {"download", "PATH", .help = "afterwards fetch this file or folder", .letter = 'd',
     .repeats = true},
    {"output-dir", "DIR", .help = "where images and downloads go [.]", .letter = 'o'},
    {"timeout", "TIME", .help = "stop a cell after this long: 90s, 15m [never]"},
    {"sandbox", "SANDBOX", .help = "run in this sandbox, and keep it", .letter = 's'},
    {"context", "ID", .help = "run in this context of that sandbox"},
    {"for-model", .help = "when a cell ends, print it as a model would see it"},
    NEW_SANDBOX_OPTIONS,
    {0},
};

static const cli_example examples[] = {
    {"Draw a chart, saved as figure-1.png",
     "cellbridge exec -c 'import matplotlib.pyplot as plt; plt.plot([1, 4, 9]);'"},
    {"Run a script on a file, and keep what it writes",
     "cellbridge exec -u sales.csv -d totals.csv report.py"},
    {"Run a script on the files of this folder, in place", "cellbridge exec --mount . report.py"},
    {"Run a notebook, and write report.executed.ipynb", "cellbridge exec report.ipynb"},
    {0},
};

CLI_COMMAND(
    exec_command, .name = "exec", .operands = "[FILE]",
    .summary = "Run a cell, a script or a notebook in a sandbox",
    .description =
        "The code comes from -c, FILE or standard input. Its output is printed as it "
        "comes, and images are saved as figure-N.png. The exit status is 1 if it failed.\n"
        "Without --sandbox it gets a new sandbox, which is deleted afterwards. If no bridge "
        "is running, a private one is started for the call. With --json each event is "
        "printed as one line, and no image is saved.",
    .group = CLI_GROUP_RUN, .options = options, .examples = examples, .has_json = true,
    .calls_bridge = true, .run = run_exec);
