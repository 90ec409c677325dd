/* What a bucket sends that is parsed: the index of a copy, and a listing. */
#include "cluster/chunker.h"
#include "cluster/copy_index.h"
#include "cluster/listing.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span input = {(const char *)data, size};
    span text;
    for (span xml = input; listing_next(&xml, "Key", &text);)
        assert(!memchr(text.data, '<', text.len));
    assert(chunker_cut(input) <= size);

    AUTO_BUFFER buffer whole = {0};
    AUTO_COPY_INDEX copy_index index = copy_index_empty();
    copy_index_write(&index, &whole);
    buffer_add(&whole, input);
    if (!copy_index_parse(buffer_span(&whole), &index, NULL))
        return 0;
    for (size_t i = 0; i < json_array_size(index.keys); i++) {
        const char *key = json_string_value(json_array_get(index.keys, i));
        assert(!strstr(key, "/.") && *key != '.' && strlen(copy_hash(key)) == 64);
    }
    return 0;
}
