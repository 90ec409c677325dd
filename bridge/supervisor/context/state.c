/* The state machine of a context, as docs/internals/architecture.md draws it. */
#include "supervisor/context/internal.h"

#include <assert.h>

/* The states that may follow each. Any state may also give way to CONTEXT_DORMANT. */
static const unsigned next_states[] = {
    [CONTEXT_DORMANT] = 1U << CONTEXT_STARTING,
    [CONTEXT_STARTING] = 1U << CONTEXT_RESTORING | 1U << CONTEXT_IDLE,
    [CONTEXT_RESTORING] = 1U << CONTEXT_IDLE,
    [CONTEXT_IDLE] = 1U << CONTEXT_BUSY,
    [CONTEXT_BUSY] = 1U << CONTEXT_IDLE | 1U << CONTEXT_KILLING,
    [CONTEXT_KILLING] = 0,
};

void state_set(context *ctx, context_state next)
{
    assert(next == CONTEXT_DORMANT || next_states[ctx->state] & 1U << next);
    ctx->state = next;
    countdown_stop(&ctx->state_deadline);
    context_changed(ctx);
}
