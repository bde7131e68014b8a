#include "cmd/commands.h"

/* In the order of the help. */
static const struct command *const commands[] = {
    &run_command,
    &job_submit_command,
    &job_list_command,
    &job_status_command,
    &job_logs_command,
    &job_wait_command,
    &job_cancel_command,
    &job_get_command,
    &job_config_set_command,
    &job_config_unset_command,
    &job_config_list_command,
    &job_config_show_command,
    &image_build_command,
    NULL, /* the end */
};

const struct program muster_program = {
    .name = "muster",
    .about = "muster runs multi-worker jobs on this machine, on Kubernetes and on Google Cloud.",
    .commands = commands,
};
