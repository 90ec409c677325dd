/* `cellbridge doctor`: runs each probe in a real sandbox, and reports. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/cell.h"
#include "cli/doctor_probes.h"
#include "templates/template.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>

enum { SMALL_MEMORY_MB = 256, SMALL_DISK_MB = 64, PROBE_TIMEOUT_MS = 60 * 1000 };

typedef struct {
    client *bridge;
    json_t *create; /* the body that makes a probe's sandbox */
    json_t *variables;
} examination;

static int listen_on_loopback(int *port, error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, 4) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &len) < 0) {
        error_errno(err, errno, "listen on the loopback");
        return -1;
    }
    *port = ntohs(address.sin_port);
    return TAKE_FD(fd);
}

/* A bridge accepts a chosen memory limit only where a cgroup enforces it. */
static bool learn_limits(examination *exam, error *err)
{
    json_t *sandbox = client_call(exam->bridge, NULL, "POST", "/sandboxes", exam->create, NULL);
    json_object_set_new(exam->variables, "HAS_CGROUP", json_string(sandbox ? "yes" : ""));
    if (!sandbox) {
        json_object_del(exam->create, "memoryMB");
        sandbox = client_call(exam->bridge, NULL, "POST", "/sandboxes", exam->create, err);
    }
    AUTO_JSON json_t *created = sandbox;
    if (!created)
        return false;
    AUTO_JSON json_t *info = client_call_sandbox(
        exam->bridge, "GET", json_get_string(created, "sandboxID"), "", NULL, err);
    client_kill(exam->bridge, created, NULL);
    json_object_set_new(exam->variables, "MEMORY_MB",
                        json_sprintf("%d", (int)json_get_integer(info, "memoryMB", 0)));
    return info != NULL;
}

static bool note_error_name(void *name, span line, error *err)
{
    AUTO_JSON json_t *event = json_parse_object(line, err);
    const char *type = json_get_string(event, "type");
    if (type && strcmp(type, "error") == 0 && json_get_string(event, "name"))
        buffer_add_text(name, json_get_string(event, "name"));
    return event != NULL;
}

static bool try_probe(const examination *exam, const doctor_probe *probe, bool *holds, error *err)
{
    AUTO_JSON json_t *sandbox =
        client_call(exam->bridge, NULL, "POST", "/sandboxes", exam->create, err);
    if (!sandbox)
        return false;
    AUTO_BUFFER buffer error_name = {0};
    AUTO_FREE char *code = xasprintf("import os\n%s", probe->code);
    cell_runner runner = {exam->bridge, sandbox, .timeout_ms = PROBE_TIMEOUT_MS,
                          .on_event = note_error_name, .data = &error_name};
    cell_outcome outcome;
    bool ran = cell_run(&runner, span_of(code), &outcome, err);
    client_kill(exam->bridge, sandbox, NULL);
    *holds = span_is(buffer_span(&error_name), probe->expected_error ? probe->expected_error : "");
    return ran;
}

static void add_finding(json_t *findings, const doctor_probe *probe, bool holds, bool as_json)
{
    json_array_append_new(findings, json_pack("{s:s,s:b,s:b,s:s?}", "protection", probe->protection,
                                              "inForce", holds, "optional", probe->is_optional,
                                              "remedy", holds ? NULL : probe->remedy));
    if (as_json)
        return;
    printf("%-4s %s\n", holds ? "yes" : "NO", probe->protection);
    if (!holds)
        printf("     %s\n", probe->remedy);
    fflush(stdout);
}

/* The bridge's refusal is the remedy: it says what is missing, and how to install it. */
static void examine_gvisor(examination exam, json_t *findings, bool as_json)
{
    AUTO_JSON json_t *create = exam.create = json_copy(exam.create);
    json_object_set_new(create, "isolation", json_string("gvisor"));
    error why = {.message = "A sandbox that asked for gVisor does not run on it."};
    doctor_probe probe = {
        .protection = "Sandboxes can have a kernel of their own, with gVisor",
        .code = "import ctypes; log = ctypes.create_string_buffer(8192)\n"
                "ctypes.CDLL(None).klogctl(3, log, len(log)); assert b'gVisor' in log.value",
        .remedy = why.message,
        .is_optional = true};
    bool holds;
    add_finding(findings, &probe, try_probe(&exam, &probe, &holds, &why) && holds, as_json);
}

static int examine(const examination *exam, bool as_json, error *err)
{
    AUTO_JSON json_t *findings = json_array();
    int status = CLI_OK;
    for (size_t i = 0; i < doctor_probe_count; i++) {
        const doctor_probe *probe = &doctor_probes[i];
        bool holds;
        if (!try_probe(exam, probe, &holds, err))
            return CLI_FAILED;
        if (!holds && !probe->is_optional)
            status = CLI_FAILED;
        add_finding(findings, probe, holds, as_json);
    }
    examine_gvisor(*exam, findings, as_json);
    if (as_json)
        cli_print_json(findings);
    return status;
}

/* The one that was asked for; else the default, or any other if the bridge lacks that. */
static json_t *choose_template(client *bridge, const cli_args *args)
{
    if (cli_flag(args, "template"))
        return json_from_text(span_of(cli_value(args, "template")));
    AUTO_JSON json_t *offers = client_call(bridge, NULL, "GET", "/templates", NULL, NULL);
    const char *chosen = NULL;
    for (size_t i = 0; i < json_array_size(offers); i++) {
        const char *name = json_get_string(json_array_get(offers, i), "templateID");
        if (name && (!chosen || strcmp(name, TEMPLATE_DEFAULT) == 0))
            chosen = name;
    }
    return json_string(chosen ?: TEMPLATE_DEFAULT);
}

static int run_doctor(const cli_args *args, error *err)
{
    char canary[] = "/tmp/cellbridge-doctor-XXXXXX";
    char pid_namespace[PATH_MAX] = "";
    int port;
    AUTO_FD int listener = listen_on_loopback(&port, err);
    AUTO_CLIENT client *bridge =
        listener >= 0 ? client_open_or_start(args, FOR_MANY_KERNELS, NULL, err) : NULL;
    if (!bridge)
        return CLI_FAILED;
    AUTO_FD int canary_fd = mkstemp(canary);
    if (canary_fd < 0 || readlink("/proc/self/ns/pid", pid_namespace, PATH_MAX - 1) < 0) {
        error_errno(err, errno, "prepare the probes");
        return CLI_FAILED;
    }
    json_t *variables = json_pack("{s:s,s:s,s:o,s:o}", "HOST_PID_NAMESPACE", pid_namespace,
                                  "HOST_FILE", canary, "HOST_PORT", json_sprintf("%d", port),
                                  "DISK_MB", json_sprintf("%d", SMALL_DISK_MB));
    AUTO_JSON json_t *create =
        json_pack("{s:i,s:i,s:b,s:b,s:o}", "memoryMB", SMALL_MEMORY_MB, "diskSizeMB", SMALL_DISK_MB,
                  "autoPause", false, "autoCheckpoint", false, "envVars", variables);
    json_object_set_new(create, "templateID", choose_template(bridge, args));
    examination exam = {bridge, create, variables};
    int status =
        learn_limits(&exam, err) ? examine(&exam, cli_flag(args, "json"), err) : CLI_FAILED;
    unlink(canary);
    return status;
}

static const cli_option OPTIONS[] = {
    {"template", "NAME", .letter = 't',
     .help = "the template to try [" TEMPLATE_DEFAULT ", or else any that is built]"},
    {0},
};

CLI_COMMAND(doctor_command, .name = "doctor", .summary = "Try each protection, and say which hold",
            .description =
                "Runs code that tests each protection in a real sandbox, on the running bridge or "
                "else on a private one, and says how to get those that are missing.\n"
                "It exits with 1 if code cannot be run, or if a protection fails that has no "
                "stand-in.",
            .group = CLI_GROUP_BRIDGE, .options = OPTIONS,
            .examples = (const cli_example[]){{"Check this machine", "cellbridge doctor"}, {0}},
            .has_json = true, .calls_bridge = true, .run = run_doctor);
