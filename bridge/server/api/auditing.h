/* Which requests go into the audit record. api_audit, in api.h, is for handlers. */
#pragma once

#include "server/api/api.h"

/* A call to a sandbox or a volume may last for days, so it is recorded as it begins. */
void auditing_note_start(api_request *request);

/* Any other is recorded with its status as it is released, unless it only looked. */
void auditing_note_end(api_request *request);
