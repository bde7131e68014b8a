/* All that differs between the jobs of muster and those of a tool that it stands in for. */
#pragma once

#include "base/pairs.h"

struct dialect {
    const char *name; /* also starts the names of the claims that it makes */

    const struct pair *defaults; /* settings, ended by a zeroed one; or NULL */
    const char *const *required; /* settings, ended by NULL; or NULL */
    bool counts_chips;           /* see `struct shape_request` */

    const char *role, *container; /* the replicated job, and the worker's container in it */
    const char *job_label;        /* has the job's name, on the JobSet and its pods; or NULL */

    bool framework_variables;    /* workers get RANK, WORLD_SIZE and the like */
    const char *leader_variable; /* another name for the host of rank 0, or NULL */

    bool replaces_finished; /* a submit may take the name of a finished job */
    bool uses_default_pool; /* where no other pool has the compute type */
    bool adds_priorities;   /* the usual classes, unasked, to a GKE cluster that has none */
};

extern const struct dialect muster_dialect, gcluster_dialect, xpk_dialect;

/* Those of xpk's Slurm mode. */
extern const struct dialect xpk_script_dialect, xpk_shell_dialect;
