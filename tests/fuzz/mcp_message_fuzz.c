/* Whatever an MCP client sends gets a response that can be written, or is a notification. */
#include "protocol/mcp_message.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_MCP_MESSAGE mcp_message message = {0};
    AUTO_JSON json_t *response = mcp_message_parse((span){(const char *)data, size}, &message);
    if (!response && message.version)
        response = mcp_message_check_version(&message, message.version);
    if (!response)
        response = mcp_success(&message, json_object());

    AUTO_BUFFER buffer text = {0};
    json_write(&text, response);
    assert(span_starts_with(buffer_span(&text), "{\"jsonrpc\":\"2.0\",\"id\":"));
    assert(!memchr(text.data, '\n', text.len));
    return 0;
}
