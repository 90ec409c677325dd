/* Reads the audit record, on a worker. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/worker.h"
#include "server/teams/audit_private.h"

#include <dirent.h>
#include <sys/mman.h>
#include <time.h>

typedef struct {
    audit_query query;
    const char *dir;
    json_t *team_names;
    char first[CLOCK_TEXT_SIZE], last[CLOCK_TEXT_SIZE];
    char *needles[4]; /* each NULL, or what a line must hold */
    json_t *entries;
    audit_found done;
    void *data;
} search;

int64_t audit_time_us(const json_t *entry)
{
    struct tm fields = {0};
    const char *rest =
        strptime(json_get_string(entry, "timestamp") ?: "", "%Y-%m-%dT%H:%M:%S.", &fields);
    return rest ? timegm(&fields) * 1000 * 1000 + strtol(rest, NULL, 10) : 0;
}

bool audit_is_failure(const json_t *entry)
{
    return json_get_integer(entry, "status", 0) >= 400 ||
           strstr(json_get_string(entry, "action") ?: "", "refused");
}

/* Whether a time, or only a date, can lie in the period. */
static bool is_in_period(const search *s, const char *time, size_t len)
{
    return strncmp(time, s->first, len) >= 0 && strncmp(time, s->last, len) <= 0;
}

static json_t *parse_if_wanted(const search *s, span line)
{
    span time = span_after(line, strlen(AUDIT_LINE_START));
    if (time.len < strlen(s->first) || !is_in_period(s, time.data, strlen(s->first)))
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(s->needles); i++) {
        if (s->needles[i] && !memmem(line.data, line.len, s->needles[i], strlen(s->needles[i])))
            return NULL;
    }
    AUTO_JSON json_t *entry = json_parse_object(line, NULL);
    return entry && (!s->query.failures_only || audit_is_failure(entry)) ? TAKE(entry) : NULL;
}

static span take_line(span *rest, bool from_start)
{
    const char *end = (from_start ? memchr : memrchr)(rest->data, '\n', rest->len);
    if (!end)
        return TAKE_VALUE(*rest, (span){0});
    span before = span_head(*rest, (size_t)(end - rest->data));
    span after = span_after(*rest, before.len + 1);
    *rest = from_start ? after : before;
    return from_start ? before : after;
}

static bool search_file(const search *s, const char *path, json_t *found, error *err)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || error_errno(err, errno, "open the audit record");
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *text = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (text == MAP_FAILED)
        return error_errno(err, errno, "read the audit record");
    for (span rest = {text, size}; rest.len > 0 && json_array_size(found) < s->query.limit;)
        json_array_append_new(found, parse_if_wanted(s, take_line(&rest, s->query.oldest_first)));
    if (text)
        munmap(text, size);
    return true;
}

static bool search_team(const search *s, const char *name, json_t *found, error *err)
{
    AUTO_FREE char *dir = xasprintf("%s/%s", s->dir, name);
    AUTO_FREE struct dirent **files = NULL;
    int count = scandir(dir, &files, NULL, alphasort);
    bool ok = count >= 0 || errno == ENOENT || error_errno(err, errno, "list the audit record");
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *file = files[s->query.oldest_first ? i : count - 1 - i];
        AUTO_FREE char *path = xasprintf("%s/%s", dir, file->d_name);
        if (ok && is_in_period(s, file->d_name, AUDIT_DATE_LEN))
            ok = search_file(s, path, found, err);
    }
    return ok;
}

static json_t *merge(const search *s, const json_t *a, const json_t *b)
{
    json_t *merged = json_array();
    for (size_t i = 0, j = 0; i + j < s->query.limit;) {
        json_t *x = json_array_get(a, i);
        json_t *y = json_array_get(b, j);
        if (!x && !y)
            break;
        bool takes_x = !y || (x && (audit_time_us(x) < audit_time_us(y)) == s->query.oldest_first);
        json_array_append(merged, takes_x ? x : y);
        *(takes_x ? &i : &j) += 1;
    }
    return merged;
}

static bool search_on_worker(void *data, error *err)
{
    search *s = data;
    for (size_t i = 0; i < json_array_size(s->team_names); i++) {
        AUTO_JSON json_t *found = json_array();
        if (!search_team(s, json_string_value(json_array_get(s->team_names, i)), found, err))
            return false;
        AUTO_JSON json_t *earlier = s->entries;
        s->entries = merge(s, earlier, found);
    }
    return true;
}

static void on_searched(void *data, const error *err)
{
    AUTO_FREE search *s = data;
    s->done(s->data, err ? NULL : s->entries, err);
    json_decref(s->entries);
    json_decref(s->team_names);
    for (size_t i = 0; i < ARRAY_LEN(s->needles); i++)
        free(s->needles[i]);
}

/* A quotation mark inside a value is escaped, so no value can pass for a field. */
static char *field_needle(const char *name, const char *value)
{
    return value ? xasprintf("\"%s\":\"%s\"", name, value) : NULL;
}

void audit_search(audit *a, const audit_query *query, audit_found done, void *data)
{
    if (a->operations) {
        a->operations->search(a->remote, query, done, data);
        return;
    }
    search *s = xalloc(sizeof *s);
    *s = (search){*query,
                  a->dir,
                  json_array(),
                  .needles = {field_needle("sandboxID", query->sandbox_id),
                              field_needle("keyID", query->key_id),
                              field_needle("action", query->action),
                              query->text ? xstrdup(query->text) : NULL},
                  .done = done,
                  .data = data};
    clock_format_us(query->first_us, s->first);
    clock_format_us(query->last_us, s->last);
    for (const team *t = NULL; (t = team_next(a->teams, t));) {
        if (!query->team || t == query->team)
            json_array_append_new(s->team_names, json_string(team_name(t)));
    }
    worker_run(a->loop, search_on_worker, on_searched, s);
}
