/* Ranges of IPv4 addresses, such as 10.0.0.0/9. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct range {
    uint32_t start;
    int bits; /* of its prefix */
};

int range_parse(const char *text, struct range *range, struct err *err);

/*
 * Takes from `whole` the first range of `bits` bits that starts `*used` addresses in or later, and
 * moves *used past it. Returns it as text.
 */
const char *range_take(struct arena *arena, const char *whole, int bits, uint64_t *used,
                       struct err *err);
