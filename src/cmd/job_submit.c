#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/job.h"

#include <stdio.h>

struct job_submit_args {
    struct submit_args submit;
};

static const struct opt opts[] = {
    SUBMIT_OPTS(struct job_submit_args),
    {0},
};

static int run(const struct invocation *call, struct err *err)
{
    const struct job_submit_args *args = call->args;
    struct submission submission;
    const struct job *job = &submission.job;

    if (cmd_prepare_submit(call, &args->submit, &submission, err) < 0 ||
        cmd_send_submit(call, &args->submit, &submission, err) < 0)
        return -1;
    if (args->submit.dry_run)
        return 0;

    const struct target *target = submission.target;
    const char *image = setting_find("image")->traits & target->ops->skips ? NULL : job->code.image;

    if (call->json)
        console_print_json(
            json_own(call->arena, json_make("{s:s, s:o, s:s?}", "name", job->name, "target",
                                            json_lossy(target->name), "image", image)));
    else
        puts(job->name);
    return 0;
}

const struct command job_submit_command = {
    .name = "job submit",
    .summary = "start a job and return at once",
    .about = "Starts a job and prints its name. It replaces a finished job of the same name, and "
             "refuses a live one.",
    .example = "muster job submit --name lr-1 --num-nodes 2 --env LR=3e-4 -- python train.py\n"
               "muster job submit --file job.yaml --target kube",
    .operands = "[-- COMMAND...]",
    .takes_argv = true,
    .opts = opts,
    .args_size = sizeof(struct job_submit_args),
    .settings = job_settings,
    .asks = true,
    .run = run,
};
