#include "base/text.h"
#include "client/reference.h"
#include "cmd/cluster.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "infra/cluster_plan.h"
#include "model/names.h"

struct cache_args {
    const char *image, *key, *type, *dry_run;
};

static const struct opt opts[] = {
    {"image", OPT_FIELD(struct cache_args, image), .alias = "docker-image", .value = "IMAGE",
     .help = "the image to keep; it needs sh and sleep"},
    {"cache-key", OPT_FIELD(struct cache_args, key), .value = "NAME",
     .help = "each name keeps one image (default: containerimage)"},
    {"device-type", OPT_FIELD(struct cache_args, type), .alias = "tpu-type", .value = "TYPE",
     .help = "only on such nodes (default: all with TPUs or GPUs)"},
    PLAN_DRY_RUN_OPT(struct cache_args),
    {0},
};

static int check(struct arena *arena, const struct cache_args *args, struct shape *shape,
                 struct err *err)
{
    struct reference reference;

    if (!args->image)
        return err_usage(err, "--image: is needed");
    if (reference_parse(arena, args->image, &reference, err) < 0)
        return err_wrap(err, "--image");
    if (name_check_label(args->key, err) < 0)
        return err_wrap(err, "--cache-key");
    return args->type ? shape_parse(arena, (struct shape_request){args->type}, shape, err) : 0;
}

static int run(const struct invocation *call, struct err *err)
{
    const struct cache_args *args = call->args;
    struct shape shape = {0};
    struct cluster_spec spec;
    struct site site;

    if (check(call->arena, args, &shape, err) < 0 ||
        cmd_open_site(call, NAMING_DEFAULT, true, &spec, &site, err) < 0)
        return -1;

    struct plan plan = cluster_plan_new(call->arena, &site.cluster);

    /* It deletes nothing, so there is nothing to ask. */
    site.report = console_report(true);
    cluster_plan_cache(&plan, args->key, args->image, &shape);
    return cmd_carry_out(call, &plan, &site, args->dry_run, err);
}

const struct command cluster_cacheimage_command = {
    .name = "cluster cacheimage",
    .summary = "keep an image on a cluster's nodes, so that jobs start sooner",
    .about = "Runs an idle pod of the image on each node, as a DaemonSet in the default namespace. "
             "Nodes that join later pull it too.",
    .example = "muster cluster cacheimage lab --zone us-east5 --image python:3.12",
    .operands = "[NAME]",
    .max_operands = 1,
    .opts = opts,
    .args_size = sizeof(struct cache_args),
    .defaults = &(const struct cache_args){.key = "containerimage"},
    .settings = cluster_naming_flags,
    .run = run,
};
