#include "base/worker.h"

#include "base/alloc.h"

typedef struct {
    uv_work_t request;
    bool (*work)(void *data, error *err);
    void (*done)(void *data, const error *err);
    void *data;
    bool succeeded;
    error failure;
} job;

static void run(uv_work_t *request)
{
    job *j = request->data;
    j->succeeded = j->work(j->data, &j->failure);
}

static void report(uv_work_t *request, int status)
{
    (void)status;
    job *j = request->data;
    if (j->done)
        j->done(j->data, j->succeeded ? NULL : &j->failure);
    free(j);
}

void worker_run(uv_loop_t *loop, bool (*work)(void *data, error *err),
                void (*done)(void *data, const error *err), void *data)
{
    job *j = xalloc(sizeof *j);
    *j = (job){.request.data = j, .work = work, .done = done, .data = data};
    uv_queue_work(loop, &j->request, run, report);
}
