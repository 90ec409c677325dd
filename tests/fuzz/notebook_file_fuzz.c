/* A notebook that is accepted is written out as one that is accepted too. */
#include "cli/notebook.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER buffer text = {0};
    buffer_add_text(&text, "{\"nbformat\":4,\"cells\":[");
    buffer_append(&text, data, size);
    buffer_add_text(&text, "]}");
    AUTO(notebook_release) notebook *book = notebook_parse(buffer_span(&text), NULL);
    if (!book)
        return 0;
    buffer_clear(&text);
    notebook_write(book, &text);
    AUTO(notebook_release) notebook *again = notebook_parse(buffer_span(&text), NULL);
    assert(again);
    return 0;
}
