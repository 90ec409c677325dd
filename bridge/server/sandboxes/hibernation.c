/* Hibernating: because a caller asked, or because the host is short. */
#include "server/sandboxes/hibernation.h"

#include "protocol/supervisor.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/supervision.h"

static void thaw(operation *op)
{
    op->has_thawed = true;
    supervision_thaw(op);
}

/* Nobody reads the reply to a hibernation that nobody asked for, so the next cell hears this. */
static void add_cause(const operation *op, json_t *request)
{
    AUTO_JSON json_t *clauses = losses_besides_variables(op, "ended", "lost");
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, "The host ran short of %s, so the parked sandbox was hibernated",
                  op->input.shortage);
    for (size_t i = 0; i < json_array_size(clauses); i++)
        buffer_printf(&text, "%s%s", i == 0 ? ": " : ", and ",
                      json_string_value(json_array_get(clauses, i)));
    buffer_add_text(&text, ".");
    json_object_update_new(request, json_pack("{ss sb}", "cause", buffer_string(&text), "ends_more",
                                              json_array_size(clauses) > 0));
}

static void hibernate(operation *op)
{
    supervision_expect_exit(op);
    if (!op->sandbox->watch)
        return;
    json_t *request = json_pack("{ss}", "op", OP_HIBERNATE);
    if (op->input.shortage)
        add_cause(op, request);
    operation_call(op, request, SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

static const operation_plan plan = {
    .steps = {thaw, LOSSES_SURVEY, hibernate, supervision_clear, supervision_note_sleep,
              losses_report_hibernation},
    .finally = {supervision_match_state},
};

void lifecycle_hibernate(sandbox *s, sandbox_done done, void *data)
{
    operation_start(s, &plan, (operation_input){0}, done, data);
}

void hibernation_for_shortage(sandbox *s, const char *resource, sandbox_done done, void *data)
{
    operation_start(s, &plan, (operation_input){.shortage = resource}, done, data);
}
