/* What the files of the #SBATCH reader share. */
#pragma once

#include "lang/sbatch.h"

/* The `traits` of an option's row. A row with none is heeded. */
enum sbatch_trait {
    SBATCH_IDLE = 1 << 0,        /* it means nothing here */
    SBATCH_UNSUPPORTED = 1 << 1, /* to run without it would go against its author's wish */
    SBATCH_ECHOED = 1 << 2,      /* idle, but the script finds its value in a variable */
};

/* One option as it was given. */
struct directive {
    const struct opt *opt;
    const char *value;
    const char *origin; /* "job.sh:3: --nodes", "SBATCH_TIMELIMIT" or "--nodes" */
};

struct directives {
    VEC_OF(struct directive);
};

/* By its whole name, or its letter. NULL if there is none. */
const struct opt *sbatch_option_named(const char *name);
const struct opt *sbatch_option_lettered(char letter);

/* For each option, its name or else its alias, if that starts with `prefix`. */
struct strs sbatch_option_names(struct arena *arena, const char *prefix);

/* The option that a variable, such as SBATCH_TIMELIMIT, stands for; or NULL. */
const struct opt *sbatch_option_of_variable(struct arena *arena, const char *variable);

/* Adds the script's directives in order, and a notice for each line or word that it passes over. */
int sbatch_scan(struct arena *arena, const struct sbatch_sources *sources,
                struct directives *directives, struct strs *notices, struct err *err);
