/* What every unit test includes. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

/* Declares a test in which `arena` and `err` are ready for use. */
#define TEST(name)                                                                                 \
    static void name##_body(struct arena *arena, struct err *err);                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        scoped(arena) struct arena arena = {0};                                                    \
        scoped(err) struct err err = {0};                                                          \
        (void)state;                                                                               \
        name##_body(&arena, &err);                                                                 \
    }                                                                                              \
    static void name##_body(struct arena *arena __attribute__((unused)),                           \
                            struct err *err __attribute__((unused)))

/* Declares `row` as a pointer to each row of an array in turn. */
#define each_case(row, cases)                                                                      \
    for (__typeof__(&(cases)[0]) row = cases; row < (cases) + ARRAY_LEN(cases); row++)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        if (!whole || !strstr(whole, part))                                                        \
            fail_msg("expected '%s' in '%s'", part, whole ? whole : "(null)");                     \
    } while (0)
