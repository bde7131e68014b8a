/* muster's own command line. Each command is defined in the file of its verb. */
#include "cmd/command.h"

const struct program muster_program = {
    .name = "muster",
    .about = "muster runs multi-worker jobs on this machine, on Kubernetes and on Google Cloud.",
    .commands =
        (const struct command *const[]){
            NULL,
        },
};
