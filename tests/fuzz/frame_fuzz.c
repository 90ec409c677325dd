/* Frames as a lying init would send them, and the text in them. */
#include "base/file.h"
#include "base/json_text.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FD int reader = -1;
    AUTO_FD int writer = -1;
    if (!unix_socket_pair(&reader, &writer, NULL) ||
        !file_write_all(writer, span_head((span){(const char *)data, size}, 64 * KIB), NULL))
        abort();
    fd_close(&writer);
    AUTO_FRAME frame f = {0};
    while (frame_receive(reader, 4 * KIB, &f, NULL)) {
        error err = {0};
        AUTO_JSON json_t *value = frame_json(&f, &err);
        assert(value || err.code != ERR_NONE);
        AUTO_BUFFER buffer quoted = {0};
        json_text_quote(&quoted, f.payload);
        AUTO_JSON json_t *text =
            json_loadb(quoted.data, quoted.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert(json_is_string(text));
    }
    return 0;
}
