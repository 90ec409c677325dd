/* What a caller is told when a context's variables were rolled back or lost.
 * A notice is a JSON object, so that it can be stored until somebody has been told:
 * {"text", "restored_to"?, "not_kept"?, "not_kept_total"?, "expected"?}. Without restored_to, the
 * context came back empty. An expected one holds no cell back, for a caller asked for
 * the rebuild. */
#pragma once

#include "supervisor/log/history.h"

json_t *notice_of_loss(const char *reason);

/* From the content of a kernel's restore_reply. */
json_t *notice_of_rollback(span content);

/* Sets what an ending says of variables, and returns the notice's words. */
const char *notice_tell(const json_t *notice, ending *end);

/* A new, bounded list of {name, reason} from the content of a kernel's reply. *total also counts
 * those that the kernel or we left out. */
json_t *notice_read_not_kept(span content, int64_t *total);

/* A new string from a member of a kernel's reply, cut to a length that suits a message. */
json_t *notice_read_text(span object, const char *name);
