/* What the files behind expr.h share. */
#pragma once

#include "lang/expr.h"

#define EXPR_DEPTH_MAX 100

struct parser {
    struct arena *arena;
    const char *text;
    size_t at; /* after a failure, the fault */
    int depth;
    struct err *err;
};

/* Sets the error and returns NULL. */
struct expr *parser_fail(struct parser *parser, size_t at, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* These skip white space first. */
bool parser_accept(struct parser *parser, const char *token);
bool parser_expect(struct parser *parser, const char *token);
const char *parser_word(struct parser *parser);

struct expr *expr_new(struct parser *parser, enum expr_kind kind, size_t at);
struct expr *expr_of_text(struct parser *parser, const char *text, size_t at);

/* Returns `whole`, or NULL if either is NULL or the tree grows too high to evaluate. */
struct expr *expr_attach(struct parser *parser, struct expr *whole, struct expr *part);

struct expr *parse_expression(struct parser *parser);

/* From after the opening quote to after the closing one. */
struct expr *parse_quoted(struct parser *parser);

/* As value_check_size(), and counts the value against the work that one scope may do. */
int value_spend(struct expr_scope *scope, const json_t *value, struct err *err);

struct function_call {
    struct arena *arena;
    const json_t *args;
    struct expr_scope *scope;
};

struct function {
    const char *name;
    size_t min_args, max_args;
    json_t *(*call)(const struct function_call *call, struct err *err);
};

/* Returns NULL, with a hint, if there is none of that name. */
const struct function *function_find(const char *name, struct err *err);
