#include "core/inbox.h"

#include "base/alloc.h"

typedef struct inbox_entry {
    TAILQ_ENTRY(inbox_entry) link;
    message *request;
    bool is_aborted;
} inbox_entry;

void inbox_init(inbox *box)
{
    *box = (inbox){.entries = TAILQ_HEAD_INITIALIZER(box->entries)};
}

void inbox_add(inbox *box, message **request)
{
    inbox_entry *entry = xalloc(sizeof *entry);
    entry->request = TAKE(*request);
    TAILQ_INSERT_TAIL(&box->entries, entry, link);
    box->count++;
    box->bytes += message_parts_len(message_get_parts(entry->request));
}

static message *take_entry(inbox *box, inbox_entry *entry)
{
    if (!entry)
        return NULL;
    message *request = entry->request;
    TAILQ_REMOVE(&box->entries, entry, link);
    free(entry);
    box->count--;
    box->bytes -= message_parts_len(message_get_parts(request));
    return request;
}

message *inbox_take(inbox *box, bool *is_aborted)
{
    inbox_entry *first = TAILQ_FIRST(&box->entries);
    *is_aborted = first && first->is_aborted;
    return take_entry(box, first);
}

message *inbox_take_comm(inbox *box)
{
    inbox_entry *entry = TAILQ_FIRST(&box->entries);
    while (entry && !message_is_comm(entry->request))
        entry = TAILQ_NEXT(entry, link);
    return take_entry(box, entry);
}

void inbox_abort(inbox *box)
{
    inbox_entry *entry;
    TAILQ_FOREACH (entry, &box->entries, link)
        entry->is_aborted = true;
}

void inbox_clear(inbox *box)
{
    for (inbox_entry *entry = TAILQ_FIRST(&box->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        message_free(entry->request);
        free(entry);
    }
    inbox_init(box);
}
