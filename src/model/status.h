/* What is known of a job's progress, on any target. */
#pragma once

#include "base/json.h"
#include "base/pairs.h"

enum state {
    STATE_PENDING, /* not all workers have started */
    STATE_RUNNING,
    STATE_SUSPENDED,
    STATE_SUCCEEDED,
    STATE_FAILED,
    STATE_CANCELLED, /* for a worker: stopped from outside, as when another one failed */
};

/* Indexed by state, and ended by NULL. */
extern const char *const state_names[];

/* The state of that name, or `fallback`. */
enum state state_parse(const char *name, enum state fallback);
bool state_is_final(enum state state);

/* An exit code or a rank that is unknown or does not apply. */
#define NONE (-1)

struct worker_status {
    const char *host;
    enum state state;
    int exit_code;
};

struct failure {
    int rank;
    int exit_code;
    const char *reason; /* NULL if nothing has failed */
    struct strs last_lines;
};

struct job_status {
    const char *name;
    const char *id; /* tells it from other jobs that had or will have its name */
    const char *owner;
    const json_t *labels;

    enum state state;
    int64_t created, finished; /* 0 if not yet or unknown */
    int restarts;
    int num_slices, num_workers;

    /* Of the latest attempt. Lists leave these out. */
    VEC(struct worker_status) workers; /* by rank */
    struct failure failure;            /* the first */
};

#define JOB_STATUS_INIT                                                                            \
    {                                                                                              \
        .failure = {.rank = NONE, .exit_code = NONE }                                              \
    }

/* 0 after success, the first failure's code after failure, and otherwise NONE. */
int status_exit_code(const struct job_status *status);

/* The public form. `whole` adds the workers and the first failure. Returns a new reference. */
json_t *status_to_json(const struct job_status *status, const char *target, bool whole);

/* A copy that `arena` owns. */
struct job_status status_copy(struct arena *arena, const struct job_status *status);

/* "exited with code 3", or "exited with code 139 (SIGSEGV)". */
char *exit_code_explain(struct arena *arena, int exit_code);

/* Which jobs a command is about. A zeroed one selects them all. */
struct job_filter {
    const char *state;
    const char *name_contains, *prefix;
    const char *owner;
    struct pairs labels;
};

/* Judges by all but the state, which may be costly to learn. */
bool filter_admits(const struct job_filter *filter, const struct job_status *status);
bool filter_admits_state(const struct job_filter *filter, enum state state);
