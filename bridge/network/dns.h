/* A DNS question and its answer. The C library reads the name. */
#pragma once

#include "network/lookup.h"
#include "protocol/domain.h"

#include <arpa/nameser.h>

typedef struct {
    span message;           /* its header and question */
    char name[DOMAIN_SIZE]; /* "" if it is no host's name */
    int family;             /* AF_UNSPEC unless it asks for addresses */
} dns_question;

bool dns_read_question(span datagram, dns_question *out);

/* Appends an answer with as many of the addresses as any client can take. */
void dns_write_answer(const dns_question *q, ns_rcode code, const lookup *found, buffer *out);
