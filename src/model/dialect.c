#include "model/dialect.h"

const struct dialect muster_dialect = {
    .name = "muster",
    .role = "main-job",
    .container = "workload-container",
    .framework_variables = true,
    .replaces_finished = true,
    .uses_default_pool = true,
};

const struct dialect gcluster_dialect = {
    .name = "gcluster",
    .defaults = (const struct pair[]){{"restarts", "1"}, {"ttl", "1h"}, {0}},
    .required = WORDS("name", "compute-type"),
    .counts_chips = true,
    .role = "main-job",
    .container = "workload-container",
    .job_label = "gcluster.google.com/workload",
    .leader_variable = "WORKERS_0_HOSTNAME",
    .adds_priorities = true,
};

const struct dialect xpk_dialect = {
    .name = "xpk",
    .role = "slice-job",
    .container = "jax-tpu",
    .job_label = "xpk.google.com/workload",
};

const struct dialect xpk_script_dialect = {
    .name = "xpk",
    .role = "job",
    .container = "xpk-batch-container",
    .uses_default_pool = true,
};

const struct dialect xpk_shell_dialect = {
    .name = "xpk",
    .role = "job",
    .container = "xpk-interactive-container",
    .uses_default_pool = true,
};
