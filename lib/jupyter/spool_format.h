/* The layout of a spool, private to its two sides. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { SPOOL_VERSION = 1, SPOOL_SIZE = 1024 * 1024 };

typedef struct {
    uint32_t version;
    atomic_uint writer_waits; /* a futex */
    _Atomic uint64_t acknowledged;
    /* The offset after the last byte of the records, which follow this header. */
    _Atomic int64_t end;
} spool_header;

/* The body of the last record may still be growing: it then reaches to `end`. */
#define SPOOL_BODY_OPEN UINT32_MAX

/* Followed by the name, the parent header and the body. Records are not aligned. */
typedef struct {
    uint64_t sequence;
    uint32_t is_text; /* then the name is a stream's and the body raw; else a type and content */
    uint32_t name_len;
    uint32_t parent_len;
    uint32_t body_len;
} spool_record;
