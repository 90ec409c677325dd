#include "supervisor/ops/jupyter_framing.h"

#include "base/alloc.h"
#include "base/json_scan.h"
#include "base/json_text.h"

#include <endian.h>

enum { JSON_PART_COUNT = 4, V1_FIXED_PIECES = 1 + JSON_PART_COUNT };

static const char *const part_names[JSON_PART_COUNT] = {"header", "parent_header", "metadata",
                                                        "content"};

static size_t number_width(framing style)
{
    return style == FRAMING_V1 ? sizeof(uint64_t) : sizeof(uint32_t);
}

static uint64_t read_number(framing style, span bytes, size_t index)
{
    union {
        uint64_t wide;
        uint32_t narrow;
    } number;
    memcpy(&number, bytes.data + index * number_width(style), number_width(style));
    return style == FRAMING_V1 ? le64toh(number.wide) : be32toh(number.narrow);
}

static void write_number(framing style, buffer *out, size_t value)
{
    if (style == FRAMING_V1)
        buffer_append(out, &(uint64_t){htole64(value)}, sizeof(uint64_t));
    else
        buffer_append(out, &(uint32_t){htobe32((uint32_t)value)}, sizeof(uint32_t));
}

/* The pieces that a table of offsets marks out. */
static span *split(framing style, span bytes, size_t *count, error *err)
{
    size_t width = number_width(style);
    bool is_v1 = style == FRAMING_V1;
    uint64_t offsets = bytes.len < width ? 0 : read_number(style, bytes, 0);
    size_t least = is_v1 ? V1_FIXED_PIECES + 1 : 1;
    if (offsets < least || offsets > least + MESSAGE_MAX_BUFFERS || offsets >= bytes.len / width) {
        error_set(err, ERR_INVALID, "the message's count of offsets is wrong");
        return NULL;
    }
    *count = offsets - is_v1;
    AUTO_FREE span *pieces = xalloc(*count * sizeof *pieces);
    for (size_t i = 0; i < *count; i++) {
        uint64_t start = read_number(style, bytes, i + 1);
        uint64_t end = i + 1 < offsets ? read_number(style, bytes, i + 2) : bytes.len;
        if (start > end || end > bytes.len) {
            error_set(err, ERR_INVALID, "an offset is out of order, or past the message's end");
            return NULL;
        }
        pieces[i] = (span){bytes.data + start, end - start};
    }
    return TAKE(pieces);
}

static void join(framing style, const span *fixed, size_t fixed_count, const message_parts *parts,
                 buffer *out)
{
    size_t count = fixed_count + parts->buffer_count;
    size_t offsets = count + (style == FRAMING_V1);
    size_t offset = (1 + offsets) * number_width(style);
    write_number(style, out, offsets);
    for (size_t i = 0; i < offsets; i++) {
        write_number(style, out, offset);
        if (i < count)
            offset += i < fixed_count ? fixed[i].len : parts->buffers[i - fixed_count].len;
    }
    for (size_t i = 0; i < count; i++)
        buffer_add(out, i < fixed_count ? fixed[i] : parts->buffers[i - fixed_count]);
}

static bool find_channel(span name, channel_kind *kind, error *err)
{
    static const channel_kind open[] = {CHANNEL_SHELL, CHANNEL_CONTROL, CHANNEL_STDIN};
    for (size_t i = 0; i < ARRAY_LEN(open); i++) {
        *kind = open[i];
        if (span_is(name, channel_name(*kind)))
            return true;
    }
    return error_set(err, ERR_INVALID, "the channel must be shell, control or stdin");
}

/* Fills pieces in the order of v1. A part that is absent or null stays empty. */
static bool pick_members(span object, span pieces[V1_FIXED_PIECES], error *err)
{
    json_scan scan = json_scan_begin(object);
    bool is_object = json_scan_enter(&scan, '{');
    json_slice key, value;
    pieces[0] = SPAN("shell");
    while (is_object && json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value)) {
        if (json_slice_is(key, "channel") && json_slice_is_string(value))
            pieces[0] = (span){value.text.data + 1, value.text.len - 2};
        for (size_t i = 0; i < JSON_PART_COUNT; i++) {
            if (json_slice_is(key, part_names[i]) && !span_is(value.text, "null"))
                pieces[1 + i] = value.text;
        }
    }
    return (is_object && json_scan_finish(&scan)) ||
           error_set(err, ERR_INVALID, "the message is not a JSON object");
}

static message *assemble(const span pieces[V1_FIXED_PIECES], const span *buffers,
                         size_t buffer_count, channel_kind *kind, error *err)
{
    message_parts parts = {.header = pieces[1],
                           .parent = pieces[2],
                           .metadata = pieces[3],
                           .content = pieces[4],
                           .buffers = buffers,
                           .buffer_count = buffer_count};
    return find_channel(pieces[0], kind, err) ? message_new(&parts, err) : NULL;
}

message *framing_read(framing style, bool is_binary, span bytes, channel_kind *kind, error *err)
{
    span members[V1_FIXED_PIECES] = {0};
    if (!is_binary)
        return pick_members(bytes, members, err) ? assemble(members, NULL, 0, kind, err) : NULL;

    size_t count;
    AUTO_FREE span *pieces = split(style, bytes, &count, err);
    if (!pieces)
        return NULL;
    if (style == FRAMING_V1)
        return assemble(pieces, pieces + V1_FIXED_PIECES, count - V1_FIXED_PIECES, kind, err);
    return pick_members(pieces[0], members, err)
               ? assemble(members, pieces + 1, count - 1, kind, err)
               : NULL;
}

/* Each part is checked, or a kernel could add members of its own to the whole. */
static bool write_object(const span pieces[V1_FIXED_PIECES], const message *msg, buffer *out,
                         error *err)
{
    buffer_printf(out, "{\"channel\":\"%.*s\",\"buffers\":[],\"msg_id\":", SPAN_ARGS(pieces[0]));
    json_text_quote(out, span_of(message_id(msg)));
    buffer_add_text(out, ",\"msg_type\":");
    json_text_quote(out, span_of(message_type(msg)));
    for (size_t i = 0; i < JSON_PART_COUNT; i++) {
        json_scan scan = json_scan_begin(pieces[1 + i]);
        json_slice value;
        if (!json_scan_value(&scan, &value) || !json_scan_finish(&scan))
            return error_set(err, ERR_INVALID, "the message's %s is not JSON", part_names[i]);
        buffer_printf(out, ",\"%s\":", part_names[i]);
        json_scan_write(out, value);
    }
    buffer_add_text(out, "}");
    return true;
}

bool framing_write(framing style, channel_kind kind, const message *msg, buffer *out,
                   bool *is_binary, error *err)
{
    const message_parts *parts = message_get_parts(msg);
    const span pieces[V1_FIXED_PIECES] = {
        span_of(channel_name(kind)), parts->header, message_part_or_empty(parts->parent),
        message_part_or_empty(parts->metadata), message_part_or_empty(parts->content)};
    *is_binary = style == FRAMING_V1 || parts->buffer_count > 0;
    if (!*is_binary)
        return write_object(pieces, msg, out, err);
    if (style == FRAMING_V1) {
        join(style, pieces, V1_FIXED_PIECES, parts, out);
        return true;
    }
    AUTO_BUFFER buffer object = {0};
    if (!write_object(pieces, msg, &object, err))
        return false;
    join(style, (span[]){buffer_span(&object)}, 1, parts, out);
    return true;
}
