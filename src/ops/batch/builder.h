/* What the files that turn a script into settings share. */
#pragma once

#include "ops/batch/batch.h"

struct builder {
    struct arena *arena;
    const struct batch_request *request;
    struct sbatch *sbatch;
    struct job given; /* what the other sources say */

    json_t *settings;
    struct strs unset; /* our variables that do not apply, and must not be inherited */
    int nodes, tasks_per_node, gpus_per_node, cpus_per_node;
    struct tasks tasks;
};

/* Sets the array, the nodes and what each node gets, and fills in the counts above. */
int batch_size(struct builder *self, struct report *report, struct err *err);

/* Sets the variables that are the same on every node; start.sh sets the rest. */
void batch_set_variables(struct builder *self, const char *job_name);
