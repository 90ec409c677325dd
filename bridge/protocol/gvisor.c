#include "protocol/gvisor.h"

#include "ipc/frame.h"

void gvisor_answer(int stream, bool is_done, const error *failure)
{
    span payload = {(const char *)failure, is_done ? 0 : sizeof *failure};
    frame_send(stream, is_done ? FRAME_END : FRAME_DATA, payload, NULL, NULL);
}

bool gvisor_await_answer(int stream, const char *if_silent, error *err)
{
    AUTO_FRAME frame answer = {0};
    if (!frame_receive(stream, sizeof(error), &answer, NULL))
        return error_set(err, ERR_INTERNAL, "%s", if_silent);
    error told = {0};
    memcpy(&told, answer.payload.data ?: "", answer.payload.len);
    bool is_known = told.code > ERR_NONE && told.code < ERR_CODE_COUNT;
    return answer.kind == FRAME_END || error_set(err, is_known ? told.code : ERR_INTERNAL, "%.*s",
                                                 ERROR_MESSAGE_SIZE - 1, told.message);
}
