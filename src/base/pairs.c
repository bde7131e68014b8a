#include "base/pairs.h"

#include <string.h>

static struct pair *find(const struct pairs *pairs, const char *name)
{
    vec_each (pair, pairs) {
        if (strcmp(pair->name, name) == 0)
            return pair;
    }
    return NULL;
}

const char *pairs_get(const struct pairs *pairs, const char *name)
{
    const struct pair *pair = find(pairs, name);

    return pair ? pair->value : NULL;
}

bool pairs_has(const struct pairs *pairs, const char *name)
{
    return find(pairs, name) != NULL;
}

void pairs_set(struct arena *arena, struct pairs *pairs, const char *name, const char *value)
{
    struct pair *pair = find(pairs, name);

    if (pair)
        pair->value = value;
    else
        vec_push(arena, pairs, (struct pair){name, value});
}
