/* The tree of a parsed template, shared by the files of the interpreter. */
#pragma once

#include "base/buf.h"
#include "lang/gotmpl.h"

#define GOTMPL_DEPTH_MAX 100
#define GOTMPL_TEXT_MAX (16 * MIB)

enum operand_kind {
    OPERAND_DOT,
    OPERAND_VARIABLE,
    OPERAND_LITERAL,
    OPERAND_FUNCTION,
    OPERAND_PIPELINE,
};

struct operand {
    enum operand_kind kind;
    const char *variable;
    const json_t *literal;
    const struct gotmpl_function *function;
    struct pipeline *pipeline;
    struct strs fields; /* that follow it */
};

struct stage {
    VEC_OF(struct operand);
};

struct pipeline {
    struct strs variables; /* that it declares or assigns */
    bool assigns;
    VEC(struct stage) stages;
};

enum node_kind {
    NODE_TEXT,
    NODE_ACTION,
    NODE_IF,
    NODE_WITH,
    NODE_RANGE,
    NODE_TEMPLATE,
    NODE_BREAK,
    NODE_CONTINUE,
};

struct nodes {
    VEC_OF(struct node);
};

struct node {
    enum node_kind kind;
    const char *file;
    int line;
    const char *text; /* or the name of a template */
    struct pipeline pipeline;
    struct nodes body, otherwise;
};

struct definition {
    const char *name;
    struct nodes body;
};

struct gotmpl {
    struct arena *arena;
    struct gotmpl_host *host;
    VEC(struct definition) definitions; /* the last of a name counts */
};

/* A parser's place in a file. */
struct scanner {
    struct gotmpl *set;
    const char *file, *at;
    struct strs variables; /* in scope */
    int depth, loops;
    struct err *err;
};

void gotmpl_skip_blanks(struct scanner *in);

/* Whether "}}" or " -}}" is next, blanks aside. */
bool gotmpl_at_close(const struct scanner *in);

/* Takes a name, which may be empty. */
const char *gotmpl_scan_name(struct scanner *in);

/* Takes a string in any of Go's three quotes, or returns NULL with the error set. */
const json_t *gotmpl_scan_string(struct scanner *in);

/* Parses up to a closing delimiter or parenthesis. `most` variables may be declared. */
int gotmpl_parse_pipeline(struct scanner *in, size_t most, struct pipeline *pipeline);

extern const struct gotmpl_function gotmpl_builtins[];

const struct gotmpl_function *gotmpl_find_function(const struct gotmpl_function *table,
                                                   const char *name);

bool gotmpl_is_true(const json_t *value);

/* Go's formatting. With a host, strings are printed as they are shown; with NULL, as they are. */
void gotmpl_format_value(struct buf *out, struct gotmpl_host *host, struct gotmpl_value value);
int gotmpl_format(struct buf *out, struct gotmpl_host *host, const char *format,
                  const struct gotmpl_value *args, size_t count, struct err *err);

struct binding {
    const char *name;
    struct gotmpl_value value;
};

struct gotmpl_run {
    struct gotmpl *set;
    const json_t *data;
    struct buf *out;
    VEC(struct binding) variables;
    int depth;
    int64_t steps;
    size_t made; /* bytes of text that functions have taken and returned */
    bool placed; /* the error has its file and line */
};
