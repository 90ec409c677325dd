/* A team's API key is this prefix, the key's public id and a secret, both in hex. */
#pragma once

/* E2B's SDKs take no other. */
#define KEY_PREFIX "e2b_"

enum { KEY_ID_LEN = 12 };
