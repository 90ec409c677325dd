/* Turns a client's complete_request or is_complete_request into a question of protocol.h, and the
 * interpreter's answer into the reply. */
#pragma once

#include "base/buffer.h"
#include "jupyter/message.h"

/* Returns the question's name and appends the code that it is about; NULL for other requests. */
const char *question_read(const message *request, buffer *code);

/* Returns false, and writes nothing, if the answer does not fit the question. */
bool question_write_reply(const message *request, span code, span answer, buffer *content);
