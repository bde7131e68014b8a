#include "cmd/job_list.h"

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "ops/select.h"

#include <stdio.h>

const struct opt job_list_opts[] = {
    {"status", OPT_FIELD(struct job_list_args, state), .value = "STATE", .choices = state_names,
     .help = "only Pending, Running, Suspended, Succeeded, Failed or Cancelled jobs"},
    {"name-contains", OPT_FIELD(struct job_list_args, name_contains), .value = "TEXT",
     .help = "only jobs with this in their name"},
    FILTER_OPTS(struct job_list_args),
    {0},
};

static void print_table(const struct invocation *call, const struct job_statuses *jobs)
{
    struct arena *arena = call->arena;
    struct table table = {0};
    int64_t now = clock_now();

    if (!jobs->len)
        return;
    table_add(arena, &table, "NAME", "STATE", "WORKERS", "RESTARTS", "AGE", "OWNER");
    vec_each (job, jobs)
        table_add(arena, &table, job->name, state_names[job->state],
                  arena_printf(arena, "%d", job->num_workers),
                  arena_printf(arena, "%d", job->restarts),
                  duration_format(arena, now - job->created), text_or(job->owner, "-"));
    fputs(table_format(arena, &table), stdout);
}

/* Another tool lists only the jobs that have its label. */
static void keep_own(const struct dialect *dialect, struct job_statuses *jobs)
{
    size_t kept = 0;

    vec_each (job, jobs) {
        if (!dialect || !dialect->job_label || json_at(job->labels, dialect->job_label))
            jobs->items[kept++] = *job;
    }
    jobs->len = kept;
}

int job_list_run(const struct invocation *call,
                 void (*print)(const struct invocation *call, const struct job_statuses *jobs),
                 struct err *err)
{
    const struct job_list_args *args = call->args;
    struct job_filter filter = {.state = args->state, .name_contains = args->name_contains};
    struct job_statuses jobs = {0};
    struct target *target;

    if (cmd_fill_filter(call->arena, &args->select, &filter, err) < 0 ||
        !(target = cmd_open_target(call, err)) ||
        select_matching(target, call->arena, &filter, &jobs, err) < 0)
        return -1;
    keep_own(call->program->dialect, &jobs);
    if (call->json) {
        json_t *array = json_own(call->arena, json_array());

        vec_each (job, &jobs)
            json_array_append_new(array, status_to_json(job, target->name, false));
        console_print_json(array);
        return 0;
    }
    print(call, &jobs);
    if (!jobs.len)
        report_notice(call->report, "No jobs found on %s", target->where);
    return 0;
}

static int run(const struct invocation *call, struct err *err)
{
    return job_list_run(call, print_table, err);
}

const struct command job_list_command = {
    .name = "job list",
    .summary = "list jobs",
    .about =
        "Lists the target's jobs, oldest first. On Kubernetes these are all the JobSets in the "
        "namespace, whichever tool made them.",
    .example = "muster job list --mine --status Running",
    .opts = job_list_opts,
    .args_size = sizeof(struct job_list_args),
    .settings = destination_only,
    .run = run,
};
