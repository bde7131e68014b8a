/* The table of a job's settings. A row here is a flag, a job file key and a saved default. */
#include "model/job.h"

#define FIELD(field) OPT_FIELD(struct job, field)

/* Beyond this, ranks and pod counts would not fit the integers that hold them. */
#define COUNT_MAX 30000

static const struct opt basics[] = {
    {"name", FIELD(name), 'n', .value = "NAME", .help = "the job's name; made up if not given"},
    {"command", FIELD(command), 'e', .value = "TEXT", .traits = SETTING_WORDS,
     .help = "shell text to run, in place of words after --"},
    {"env", FIELD(env_args), .value = "K=V", .traits = SETTING_KEYED,
     .help = "set a variable; repeatable"},
    {"secret", FIELD(secret_args), .value = "K[=@FILE]", .traits = SETTING_KEYED | SETTING_PATH,
     .help = "set a variable from your environment or a file, and keep its value out of sight; "
             "repeatable"},
    {"label", FIELD(label_args), .value = "K=V", .traits = SETTING_KEYED,
     .help = "label the job, to select it by later; repeatable"},
    {0},
};

static const struct opt size[] = {
    {"num-nodes", FIELD(num_nodes), .value = "N", .min = 1, .max = COUNT_MAX,
     .help = "hosts in each slice (default 1)"},
    {"num-slices", FIELD(num_slices), .value = "N", .min = 1, .max = COUNT_MAX,
     .help = "groups of hosts (default 1)"},
    {"cpus", FIELD(cpus), .value = "N", .traits = KUBE_ONLY,
     .help = "CPUs for each worker, such as 8 or 500m"},
    {"memory", FIELD(memory), .value = "SIZE", .traits = KUBE_ONLY,
     .help = "memory for each worker, such as 32Gi"},
    {"gpus-per-node", FIELD(gpus_per_node), .value = "N", .max = 64,
     .help = "GPUs for each worker"},
    {0},
};

static const struct opt code[] = {
    {"image", FIELD(code.image), 'i', .value = "IMAGE", .traits = KUBE_ONLY | SETTING_NEEDS_TARGET,
     .excludes = WORDS("base-image", "build-context"), .help = "run this image as it is"},
    {"base-image", FIELD(code.base_image), 'B', .value = "IMAGE",
     .traits = KUBE_ONLY | SETTING_NEEDS_TARGET, .help = "add the build context to this image"},
    {"build-context", FIELD(code.build_context), 'b', .value = "DIR", .traits = SETTING_PATH,
     .help = "the directory to ship and to start in"},
    {"image-repo", FIELD(code.image_repo), .value = "REPO", .traits = KUBE_ONLY,
     .help = "where to push the built image (on GKE, default: from $GCLUSTER_IMAGE_REPO)"},
    {"workdir", FIELD(code.workdir), .value = "PATH", .traits = KUBE_ONLY,
     .help = "where the code goes in the image, and where the job starts (default: the image's "
             "own working directory, or /app)"},
    {"platform", FIELD(code.platform), .value = "OS/ARCH", .traits = KUBE_ONLY,
     .help = "the platform of the built image (default linux/amd64)"},
    {0},
};

static const struct opt life[] = {
    {"restarts", FIELD(restart.restarts), .value = "N",
     .help = "start all workers again after a failure, up to N times (default 0)"},
    {"restart-on-exit-codes", FIELD(exit_code_args), .value = "LIST", .commas = true,
     .help = "codes, such as 42,130-143, that restart without using up --restarts"},
    {"max-attempts", FIELD(restart.max_attempts), .value = "N", .min = 1,
     .help = "the most attempts in all, whatever ended them (default 100)"},
    {"grace-period", FIELD(grace_period), .value = "TIME",
     .help = "the time between SIGTERM and SIGKILL (default 30s)"},
    {"ttl", FIELD(ttl), .alias = "gke-ttl-after-finished", .value = "TIME",
     .help = "how long a finished job is kept (default 3d)"},
    {0},
};

static const struct opt cluster[] = {
    {"queue", FIELD(queue), 'q', .value = "NAME", .traits = KUBE_ONLY,
     .help = "the Kueue LocalQueue (default: the namespace's only or usual one)"},
    {"priority", FIELD(priority), .value = "CLASS", .traits = KUBE_ONLY,
     .help = "the priority class"},
    {"jobset-manifest", FIELD(jobset_manifest), .value = "FILE|URL",
     .traits = KUBE_ONLY | SETTING_PATH,
     .help = "if JobSet is missing, offer to install it from here"},
    {0},
};

static const struct opt destination[] = {
    {"target", FIELD(destination.target), 't', .value = "TARGET",
     .excludes = WORDS("project", "location", "cluster"),
     .help = "local (the default), kube, kube:CONTEXT or gke://PROJECT/LOCATION/CLUSTER"},
    {"project", FIELD(destination.project), 'p', .value = "ID",
     .help = "with the next two, another way to name a GKE cluster"},
    {"location", FIELD(destination.location), 'l', .value = "PLACE",
     .help = "the cluster's region or zone"},
    {"cluster", FIELD(destination.cluster), 'c', .value = "NAME", .help = "the cluster's name"},
    {"namespace", FIELD(destination.namespace), .alias = "gke-namespace", .value = "NAME",
     .traits = KUBE_ONLY, .help = "the Kubernetes namespace (default: the context's)"},
    {0},
};

const struct opt_group destination_settings = {"Target", destination};
const struct opt_group code_settings = {"Code", code};

const struct opt_group *const destination_only[] = {&destination_settings, NULL};

const struct opt_group *const job_settings[] = {
    &(const struct opt_group){"Job", basics},
    &destination_settings,
    &(const struct opt_group){"Size", size},
    &code_settings,
    &(const struct opt_group){"Restarts and ending", life},
    &(const struct opt_group){"On a cluster", cluster},
    NULL,
};
