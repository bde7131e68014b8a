/* Named values that keep their order, such as variables and labels. */
#pragma once

#include "base/vec.h"

struct pair {
    const char *name, *value;
};

struct pairs {
    VEC_OF(struct pair);
};

/* The value of `name`, or NULL. */
const char *pairs_get(const struct pairs *pairs, const char *name);
bool pairs_has(const struct pairs *pairs, const char *name);

/* Adds a pair, or replaces the value of the one of that name. */
void pairs_set(struct arena *arena, struct pairs *pairs, const char *name, const char *value);
