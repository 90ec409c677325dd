#include "supervisor/reader.h"

#include "base/file.h"
#include "protocol/monitor.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "supervisor/log/notebook.h"
#include "supervisor/log/queries.h"

enum { MAX_CALL_BYTES = 64 * 1024 };

typedef struct {
    uv_loop_t *loop;
    int connection;
    int folder;
    output_log *log;
    json_t *request;
} reading;

/* Cells that were saved with the sandbox's memory will go on. Any others that are open get the
 * ending that the next supervisor will give them, though here it cannot reach the disk. */
static history *open_history(const reading *r)
{
    return faccessat(r->folder, SAVED_MEMORY_FOLDER, F_OK, 0) == 0
               ? history_open(r->log)
               : history_new(r->log, "SandboxStopped", NULL);
}

/* Consumes the result, which is NULL after a failure. */
static bool reply(const reading *r, json_t *result, error *err)
{
    AUTO_JSON json_t *owned = result;
    return result && frame_send_json(r->connection, FRAME_END, result, NULL, err);
}

static bool list_contexts(const reading *r, error *err)
{
    AUTO_JSON json_t *entries = stored_contexts_read(r->folder, NULL, err);
    if (!entries)
        return false;
    json_t *rows = json_array();
    const char *id;
    json_t *entry;
    json_object_foreach (entries, id, entry)
        json_array_append_new(rows, json_pack("{ss ss ss sb ss sI si si}", "id", id, "language",
                                              json_get_string(entry, "language"), "cwd",
                                              json_get_string(entry, "cwd"), "default",
                                              json_is_true(json_object_get(entry, "default")),
                                              "state", "dormant", "execution_count",
                                              (json_int_t)json_get_integer(entry, "saved_count", 0),
                                              "connections", 0, "last_activity", 0));
    return reply(r, json_pack("{so}", "contexts", rows), err);
}

static bool list_executions(const reading *r, error *err)
{
    return reply(r, query_executions(open_history(r), r->request, err), err);
}

static bool follow(const reading *r, error *err)
{
    history *h = open_history(r);
    follow_request request;
    if (!query_read_follow(h, r->request, &request, err))
        return false;
    request.log_stands_still = true;
    follower_start(r->loop, h, peer_new(r->loop, r->connection, NULL, NULL), &request);
    return true;
}

static bool export_notebook(const reading *r, error *err)
{
    AUTO_JSON json_t *entries = stored_contexts_read(r->folder, NULL, err);
    if (!entries)
        return false;
    const char *id = json_get_string(r->request, "context_id") ?: "";
    const char *language = json_get_string(json_object_get(entries, id), "language");
    if (!language)
        return error_set(err, ERR_NOT_FOUND, "context %.64s was not found", id);
    const char *name = json_get_string(json_object_get(r->request, "display_names"), language);
    notebook_send(r->loop, r->log, peer_new(r->loop, r->connection, NULL, NULL),
                  &(notebook_subject){id, language, name ?: language});
    return true;
}

static bool begin_answer(const reading *r, error *err)
{
    static const struct {
        const char *op;
        bool (*begin)(const reading *r, error *err);
    } answers[] = {
        {OP_CONTEXT_LIST, list_contexts},
        {OP_EXECUTIONS, list_executions},
        {OP_FOLLOW, follow},
        {OP_NOTEBOOK, export_notebook},
    };
    for (size_t i = 0; i < ARRAY_LEN(answers); i++) {
        if (strcmp(answers[i].op, json_get_string(r->request, "op") ?: "") == 0)
            return answers[i].begin(r, err);
    }
    return error_set(err, ERR_UNAVAILABLE, "the sandbox is hibernated");
}

bool reader_answer(int connection, error *err)
{
    AUTO_JSON json_t *request = frame_receive_json(connection, MAX_CALL_BYTES, NULL, err);
    AUTO_FD int folder = request ? file_open_dir(AT_FDCWD, ".", err) : -1;
    if (folder < 0)
        return false;
    uv_loop_t *loop = uv_default_loop();
    reading r = {loop, connection, folder, output_log_open(loop, folder, (log_limits){0}), request};
    if (!begin_answer(&r, err))
        return false;
    uv_run(loop, UV_RUN_DEFAULT);
    return true;
}
