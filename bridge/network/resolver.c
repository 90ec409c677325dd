#include "network/resolver.h"

#include "base/alloc.h"
#include "network/answer.h"
#include "network/dns.h"
#include "network/thread.h"

#include <netdb.h>
#include <stdatomic.h>

enum { MAX_LOOKUPS = 256 };

static atomic_int lookups_under_way;

typedef struct {
    packet packet;
    dns_question question;
    firewall *firewall;
    int tap;
    char frame[]; /* which those two point into */
} errand;

static void reply(int tap, const packet *p, const dns_question *q, ns_rcode code,
                  const lookup *found)
{
    AUTO_BUFFER buffer message = {0};
    AUTO_BUFFER buffer frame = {0};
    dns_write_answer(q, code, found, &message);
    answer_datagram(p, buffer_span(&message), &frame);
    ssize_t ignored = write(tap, frame.data, frame.len);
    (void)ignored;
}

static bool has_proxy(const firewall *f)
{
    return json_object_get(f->source, "upstream") || json_object_get(f->source, "proxy");
}

/* Keeps the addresses that the sandbox may use under that name. */
static ns_rcode sift(firewall *f, const dns_question *q, lookup *found)
{
    FIREWALL_LOCK(f);
    if (found->count == 0 && found->failure != EAI_NODATA && q->family == AF_INET && has_proxy(f))
        *found = (lookup){{IP_V4(NETWORK_UNRESOLVED)}, 1, 0};
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        network_target target = {.address = found->addresses[i], .name = q->name};
        firewall_verdict verdict = firewall_judge(f, target);
        if (verdict == FIREWALL_OPEN) {
            resolved_names_add(&f->names, q->name, target.address);
            found->addresses[kept++] = target.address;
        } else if (verdict != FIREWALL_NO_ROUTE) {
            firewall_note_refusal(f, "dns", target, firewall_explain(verdict));
        }
    }
    found->count = kept;
    /* Some clients give up on a name as a whole if its IPv6 question fails. */
    if (q->family == AF_INET6 || found->failure == 0 || found->failure == EAI_NODATA)
        return ns_r_noerror;
    return found->failure == EAI_NONAME ? ns_r_nxdomain : ns_r_servfail;
}

static void *look_up(void *argument)
{
    AUTO_FREE errand *e = argument;
    lookup found = lookup_name(e->question.name, e->question.family);
    ns_rcode code = sift(e->firewall, &e->question, &found);
    reply(e->tap, &e->packet, &e->question, code, &found);
    lookups_under_way--;
    return NULL;
}

static bool start_lookup(firewall *f, int tap, span frame)
{
    AUTO_FREE errand *e = xalloc(sizeof *e + frame.len);
    *e = (errand){.firewall = f, .tap = tap};
    e->packet = packet_parse((span){memcpy(e->frame, frame.data, frame.len), frame.len});
    if (++lookups_under_way <= MAX_LOOKUPS && dns_read_question(e->packet.data, &e->question) &&
        thread_start(look_up, e))
        return TAKE(e) != NULL;
    lookups_under_way--;
    return false;
}

static bool needs_addresses(firewall *f, const char *name)
{
    FIREWALL_LOCK(f);
    return has_proxy(f) || network_policy_lists(f->policy, name) ||
           domain_find(json_object_get(f->source, "rules"), name);
}

bool resolver_take(firewall *f, int tap, const packet *p)
{
    static const lookup none;
    dns_question q;
    if (p->kind != PACKET_UDP || p->destination.address != IP_V4(NETWORK_DNS) ||
        p->destination.port != NS_DEFAULTPORT || !dns_read_question(p->data, &q))
        return false;
    bool is_for_addresses = *q.name && q.family != AF_UNSPEC;
    if (firewall_resolves(f, (network_target){0}) &&
        !(is_for_addresses && needs_addresses(f, q.name)))
        return false;
    network_target target = {.address = p->destination.address, .name = *q.name ? q.name : NULL};
    if (!firewall_resolves(f, target)) {
        firewall_note_refusal(f, "dns", target, firewall_explain(FIREWALL_NOT_ALLOWED));
        /* musl would wait out its timeout after a REFUSED. */
        reply(tap, p, &q, ns_r_nxdomain, &none);
    } else if (!is_for_addresses) {
        reply(tap, p, &q, ns_r_noerror, &none);
    } else if (!start_lookup(f, tap, p->frame)) {
        reply(tap, p, &q, ns_r_servfail, &none);
    }
    return true;
}
