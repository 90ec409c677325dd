/* What a caller is told when a context's variables were rolled back or lost.
 *
 * An account is a JSON object, so that it can be stored until somebody has been told:
 * {"text", "restored_to"?, "not_kept"?}. Without restored_to, the context came back empty. */
#pragma once

#include "supervisor/log/history.h"

json_t *account_of_loss(const char *reason);

/* not_kept is from account_read_not_kept. */
json_t *account_of_rollback(int64_t restored_to, json_t *not_kept);

/* Appends the account's words to `text`, and sets what an ending says of variables. */
void account_tell(const json_t *account, buffer *text, ending *end);

/* A new, bounded list of {name, reason} from the content of a kernel's reply. */
json_t *account_read_not_kept(span content);

/* A new string from a member of a kernel's reply, cut to a length that suits a message. */
json_t *account_read_text(span object, const char *name);
