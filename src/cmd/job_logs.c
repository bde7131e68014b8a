#include "base/clock.h"
#include "cmd/commands.h"
#include "cmd/job.h"
#include "cmd/log_printer.h"

#include <unistd.h>

struct logs_args {
    bool main_only;
    bool follow;
    const char *worker;
    int tail, attempt;
};

static const struct opt opts[] = {
    {"follow", OPT_FIELD(struct logs_args, follow), 'f',
     .help = "keep printing until the job ends"},
    {"worker", OPT_FIELD(struct logs_args, worker), 'w', .value = "N",
     .help = "only this worker, with no prefix"},
    {"main-only", OPT_FIELD(struct logs_args, main_only), .excludes = WORDS("worker"),
     .help = "the same as --worker 0"},
    {"tail", OPT_FIELD(struct logs_args, tail), .value = "N",
     .help = "only each worker's last N lines"},
    {"attempt", OPT_FIELD(struct logs_args, attempt), .value = "N",
     .help = "this attempt, counted from 0 (default: the latest)"},
    {0},
};

static int run(const struct invocation *call, struct err *err)
{
    const struct logs_args *args = call->args;
    scoped(log_printer) struct log_printer printer = log_printer_make(STDOUT_FILENO);
    struct log_query query = {.attempt = args->attempt, .tail = args->tail, .sink = &printer.sink};
    struct follow follow = {.name = call->operands.items[0], .deadline = NEVER, .logs = &query};
    struct job_status status;
    struct target *target;

    printer.json = call->json;
    if (cmd_parse_worker(args->main_only ? "0" : args->worker, &query.worker, err) < 0 ||
        !(target = cmd_open_target_of_jobs(call, err)))
        return -1;
    if (args->follow && target->ops->follow(target, call->arena, &follow, &status, err) == 0)
        return 0;
    /* A job or an attempt that is gone cannot be followed, but may have left its logs. */
    if (args->follow && !err_catch(err, ERR_NOT_FOUND))
        return -1;
    return target->ops->logs(target, follow.name, &query, err);
}

const struct command job_logs_command = {
    .name = "job logs",
    .summary = "print what a job's workers have written",
    .about =
        "Prints every worker's stdout and stderr, each line behind [RANK] if there are several "
        "workers. With --follow it goes on through restarts until the job ends. On GKE, the logs "
        "of pods that are gone come from Cloud Logging.",
    .example = "muster job logs train --follow\nmuster job logs train --worker 3 --tail 100",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .opts = opts,
    .args_size = sizeof(struct logs_args),
    .defaults = &(const struct logs_args){.tail = ALL_LINES, .attempt = LATEST_ATTEMPT},
    .settings = destination_only,
    .run = run,
};
