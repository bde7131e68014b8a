#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/job.h"
#include "ops/select.h"

#include <stdio.h>

struct list_args {
    struct filter_args select;
    const char *state, *name_contains;
};

static const struct opt opts[] = {
    {"status", OPT_FIELD(struct list_args, state), .value = "STATE", .choices = state_names,
     .help = "only Pending, Running, Suspended, Succeeded, Failed or Cancelled jobs"},
    {"name-contains", OPT_FIELD(struct list_args, name_contains), .value = "TEXT",
     .help = "only jobs with this in their name"},
    FILTER_OPTS(struct list_args),
    {0},
};

static void print_table(struct arena *arena, const struct job_statuses *jobs)
{
    struct table table = {0};
    int64_t now = clock_now();

    table_add(arena, &table, "NAME", "STATE", "WORKERS", "RESTARTS", "AGE", "OWNER");
    vec_each (job, jobs)
        table_add(arena, &table, job->name, state_names[job->state],
                  arena_printf(arena, "%d", job->num_workers),
                  arena_printf(arena, "%d", job->restarts),
                  duration_format(arena, now - job->created), text_or(job->owner, "-"));
    fputs(table_format(arena, &table), stdout);
}

static int run(const struct invocation *call, struct err *err)
{
    const struct list_args *args = call->args;
    struct job_filter filter = {.state = args->state, .name_contains = args->name_contains};
    struct job_statuses jobs = {0};
    struct target *target;

    if (cmd_fill_filter(call->arena, &args->select, &filter, err) < 0 ||
        !(target = cmd_open_target(call, err)) ||
        select_matching(target, call->arena, &filter, &jobs, err) < 0)
        return -1;
    if (call->json) {
        json_t *array = json_own(call->arena, json_array());

        vec_each (job, &jobs)
            json_array_append_new(array, status_to_json(job, target->name, false));
        console_print_json(array);
    } else if (jobs.len) {
        print_table(call->arena, &jobs);
    } else {
        report_notice(call->report, "No jobs found on %s", target->where);
    }
    return 0;
}

const struct command job_list_command = {
    .name = "job list",
    .summary = "list jobs",
    .about =
        "Lists the target's jobs, oldest first. On Kubernetes these are all the JobSets in the "
        "namespace, whichever tool made them.",
    .example = "muster job list --mine --status Running",
    .opts = opts,
    .args_size = sizeof(struct list_args),
    .settings = destination_only,
    .run = run,
};
