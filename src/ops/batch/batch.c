#include "ops/batch/batch.h"

#include "base/crypto.h"
#include "base/fs.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/yaml.h"
#include "model/names.h"

#include <string.h>
#include <unistd.h>

/* With the texts below, it must fit in a job's command. */
#define SCRIPT_MAX (72 * KIB)

/* Frameworks make ports of a job's id, so ids differ from job to job. All have seven digits. */
#define JOB_ID_MIN 1000000
#define JOB_ID_COUNT 8000000

#define PATH_WORD 3

extern const char start_sh[], library_sh[], tools_sh[];

struct builder {
    struct arena *arena;
    const struct batch_request *request;
    struct sbatch *sbatch;
    struct job given; /* what the other sources say */

    json_t *settings;
    struct strs unset; /* our variables that do not apply, and must not be inherited */
    int nodes, tasks_per_node, gpus_per_node, cpus_per_node;
    struct tasks tasks;
};

static int divide_up(int64_t amount, int parts)
{
    return (int)MIN((amount + parts - 1) / parts, INT32_MAX);
}

static int multiply(int a, int b)
{
    return (int)MIN((int64_t)a * b, INT32_MAX);
}

static const char *number_or_null(struct builder *self, int64_t number)
{
    return number ? arena_printf(self->arena, "%lld", (long long)number) : NULL;
}

static void set(struct builder *self, const char *setting, const char *text)
{
    json_put_text(self->settings, text, setting);
}

static void set_variable(struct builder *self, const char *name, const char *value)
{
    if (value)
        json_add(self->settings, json_lossy(arena_printf(self->arena, "%s=%s", name, value)),
                 "env");
    else if (!pairs_has(&self->given.env, name))
        vec_push(self->arena, &self->unset, name);
}

static void set_number(struct builder *self, const char *name, int64_t number)
{
    set_variable(self, name, number_or_null(self, number));
}

static int read_array(struct builder *self, struct err *err)
{
    struct sbatch *sbatch = self->sbatch;

    if (!sbatch->array)
        return 0;
    if (tasks_parse(self->arena, sbatch->array, &self->tasks, err) < 0)
        return -1;
    if (self->request->as_xpk) {
        int at_once = multiply(self->tasks.at_once ? self->tasks.at_once : MAX(sbatch->nodes, 1),
                               MAX(sbatch->ntasks, 1));

        sbatch->array = arena_printf(self->arena, "%s%%%d",
                                     text_cut(self->arena, sbatch->array, '%', NULL), at_once);
        sbatch->nodes = sbatch->ntasks = sbatch->ntasks_per_node = 0;
    }
    set(self, "array", sbatch->array);
    return 0;
}

static int count_nodes(struct builder *self, struct report *report, struct err *err)
{
    struct sbatch *sbatch = self->sbatch;
    const struct shape *shape = &self->given.hardware.shape;
    bool is_fixed = shape->tpu || shape->hosts > 1;
    int slices = self->given.num_slices;

    if (self->request->as_xpk && sbatch->ntasks) {
        sbatch->ntasks_per_node = sbatch->ntasks;
        sbatch->ntasks = 0;
    }
    self->nodes = sbatch->nodes;
    if (!self->nodes && sbatch->ntasks && sbatch->ntasks_per_node)
        self->nodes = divide_up(sbatch->ntasks, sbatch->ntasks_per_node);
    if (is_fixed && self->nodes && self->nodes != multiply(shape->hosts, slices))
        return err_usage(err, "--nodes: is %d, but %s gives the job %d", self->nodes,
                         self->given.hardware.compute_type, multiply(shape->hosts, slices));
    if (is_fixed || slices > 1 ||
        text_starts(json_text(self->given.settings.origins, "num-nodes"), "--")) {
        self->nodes = multiply(is_fixed ? shape->hosts : self->given.num_nodes, slices);
    } else if (self->nodes) {
        if (sbatch->ntasks && sbatch->ntasks < self->nodes) {
            report_warning(report, "--ntasks is %d, so the job gets that many nodes, not %d",
                           sbatch->ntasks, self->nodes);
            self->nodes = sbatch->ntasks;
        }
        set(self, "num-nodes", number_or_null(self, self->nodes));
    } else {
        self->nodes = self->given.num_nodes;
    }
    if (sbatch->ntasks_per_node && sbatch->ntasks > multiply(self->nodes, sbatch->ntasks_per_node))
        return err_usage(err, "--ntasks: %d do not fit on %d node%s with --ntasks-per-node %d",
                         sbatch->ntasks, self->nodes, text_plural(self->nodes),
                         sbatch->ntasks_per_node);
    return 0;
}

static void choose_gpus(struct builder *self, int asked)
{
    scoped(err) struct err checked_before = {0};
    const char *usual = self->request->gpu_type;
    struct shape shape = self->given.hardware.shape;

    if (usual && !shape.kind &&
        shape_parse(self->arena, (struct shape_request){usual}, &shape, &checked_before) == 0 &&
        (!asked || asked == shape.chips_per_host))
        set(self, "compute-type", usual);
    set(self, "gpus-per-node", number_or_null(self, asked));
    self->gpus_per_node = asked || !shape.gpu ? asked : shape.chips_per_host;
}

static int count_resources(struct builder *self, struct err *err)
{
    struct sbatch *sbatch = self->sbatch;
    int gpus = sbatch->gpus_per_node ? sbatch->gpus_per_node : divide_up(sbatch->gpus, self->nodes);

    if (!sbatch->ntasks && !sbatch->ntasks_per_node && gpus)
        sbatch->ntasks_per_node = sbatch->gpus_per_task ? MAX(gpus / sbatch->gpus_per_task, 1)
                                                        : multiply(gpus, sbatch->ntasks_per_gpu);
    self->tasks_per_node =
        sbatch->ntasks ? divide_up(sbatch->ntasks, self->nodes) : MAX(sbatch->ntasks_per_node, 1);
    if (!gpus)
        gpus = sbatch->ntasks_per_gpu && sbatch->ntasks
                   ? divide_up(self->tasks_per_node, sbatch->ntasks_per_gpu)
                   : multiply(self->tasks_per_node, sbatch->gpus_per_task);
    choose_gpus(self, gpus);
    self->cpus_per_node = sbatch->cpus_per_task
                              ? multiply(self->tasks_per_node, sbatch->cpus_per_task)
                              : multiply(self->gpus_per_node, sbatch->cpus_per_gpu);
    set(self, "cpus", number_or_null(self, self->cpus_per_node));

    const int shares[] = {[PER_NODE] = 1,
                          [PER_TASK] = self->tasks_per_node,
                          [PER_CPU] = MAX(self->cpus_per_node, self->tasks_per_node),
                          [PER_GPU] = self->gpus_per_node};

    if (!self->gpus_per_node &&
        (sbatch->cpus_per_gpu || sbatch->ntasks_per_gpu || sbatch->memory_share == PER_GPU))
        return err_usage(err, "--%s-per-gpu: the job asks for no GPU",
                         sbatch->cpus_per_gpu     ? "cpus"
                         : sbatch->ntasks_per_gpu ? "ntasks"
                                                  : "mem");
    if (sbatch->memory)
        set(self, "memory",
            arena_printf(self->arena, "%.0fMi",
                         (double)sbatch->memory * shares[sbatch->memory_share]));
    return 0;
}

static void set_array_variables(struct builder *self, int job_id)
{
    const int *indexes = self->tasks.indexes.items;
    int count = (int)self->tasks.indexes.len, step = 0;

    if (count && tasks_run_at(&self->tasks, 0, &step) < count)
        step = 1;
    set_number(self, "SLURM_ARRAY_JOB_ID", count || self->request->as_xpk ? job_id : 0);
    set_number(self, "SLURM_ARRAY_TASK_COUNT", count);
    set_number(self, "SLURM_ARRAY_TASK_STEP", step);
    set_variable(self, "SLURM_ARRAY_TASK_MIN",
                 count ? arena_printf(self->arena, "%d", indexes[0]) : NULL);
    set_variable(self, "SLURM_ARRAY_TASK_MAX",
                 count ? arena_printf(self->arena, "%d", indexes[count - 1]) : NULL);
    if (!count)
        strs_extend(self->arena, &self->unset, WORDS("MUSTER_TASK", "SLURM_ARRAY_TASK_ID"));
}

/* Those that are the same on every node; start.sh sets the rest. */
static void set_variables(struct builder *self, const char *job_name)
{
    const struct sbatch *sbatch = self->sbatch;
    int job_id = self->request->as_xpk ? 1 : JOB_ID_MIN + (int)random_below(JOB_ID_COUNT);
    const char *memory_names[] = {[PER_NODE] = "SLURM_MEM_PER_NODE",
                                  [PER_TASK] = "SLURM_MEM_PER_TASK",
                                  [PER_CPU] = "SLURM_MEM_PER_CPU",
                                  [PER_GPU] = "SLURM_MEM_PER_GPU"};

    set_number(self, "SLURM_JOB_ID", job_id);
    set_variable(self, "SLURM_JOB_NAME", job_name);
    set_variable(self, "SLURM_JOB_USER", proc_user_name());
    set_variable(self, "SLURM_SUBMIT_HOST", proc_host_name(self->arena));
    set_number(self, "SLURM_NTASKS", sbatch->ntasks);
    set_number(self, "SLURM_NTASKS_PER_NODE",
               self->request->as_xpk ? self->tasks_per_node : sbatch->ntasks_per_node);
    set_number(self, "SLURM_CPUS_PER_TASK", sbatch->cpus_per_task);
    set_number(self, "SLURM_CPUS_PER_GPU", sbatch->cpus_per_gpu);
    set_number(self, "SLURM_CPUS_ON_NODE", MAX(self->cpus_per_node, self->tasks_per_node));
    set_number(self, "SLURM_JOB_CPUS_PER_NODE", MAX(self->cpus_per_node, self->tasks_per_node));
    set_number(self, "SLURM_GPUS",
               sbatch->gpus ? sbatch->gpus : multiply(self->gpus_per_node, self->nodes));
    set_number(self, "SLURM_GPUS_PER_NODE", self->gpus_per_node);
    set_number(self, "SLURM_GPUS_ON_NODE", self->gpus_per_node);
    set_number(self, "SLURM_GPUS_PER_TASK", sbatch->gpus_per_task);
    for (size_t share = 0; share < ARRAY_LEN(memory_names); share++)
        set_number(self, memory_names[share], share == sbatch->memory_share ? sbatch->memory : 0);
    set_array_variables(self, job_id);
    /* A variable of the caller's may hold anything, so it travels as a secret. */
    vec_each (export, &sbatch->exports)
        json_add(self->settings, json_lossy(*export), strchr(*export, '=') ? "env" : "secret");
}

static struct strs *command_of(struct builder *self, const char *text)
{
    const struct sbatch *sbatch = self->sbatch;
    struct strs *argv = arena_new(self->arena, struct strs);

    strs_extend(self->arena, argv,
                WORDS("/bin/sh", "-c", start_sh, self->request->path, library_sh, tools_sh, text,
                      self->request->as_xpk ? "task" : "node", text_or(sbatch->chdir, ""),
                      text_or(sbatch->input, ""), text_or(sbatch->output, ""),
                      text_or(sbatch->error, ""), sbatch->append ? "append" : "truncate",
                      strs_join(self->arena, &self->unset, " ")));
    strs_extend(self->arena, argv, self->request->args.items);
    return argv;
}

const char *batch_script_path(const json_t *settings)
{
    const json_t *command = json_at(settings, "command");

    return text_starts(json_string_value(json_array_get(command, PATH_WORD - 1)), "_b_library=")
               ? json_string_value(json_array_get(command, PATH_WORD))
               : NULL;
}

static const char *read_script(struct arena *arena, const char *path, const char *file,
                               struct err *err)
{
    const char *text = fs_read_text(arena, path, err);
    int line = 1;

    if (!text) {
        err->kind = ERR_USAGE;
        return NULL;
    }
    for (size_t at = 0, end = strlen(text), len; at < end; at += len) {
        line += text[at] == '\n';
        if (!(len = utf8_char_len(text + at, end - at))) {
            err_usage(err, "%s:%d: is not UTF-8", file, line);
            err_hint(err, "save the script as UTF-8");
            return NULL;
        }
    }
    if (!*text_trim(arena, text)) {
        err_usage(err, "%s: is empty", file);
    } else if (strlen(text) > SCRIPT_MAX) {
        err_usage(err, "%s: is larger than the limit of %zu KiB", file, SCRIPT_MAX / KIB);
        err_hint(err, "move most of it to a file in the build context, and run that");
    } else {
        return text;
    }
    return NULL;
}

/* The settings that sbatch has too are flags of its own, and win over the script as those do. */
static struct opt_values flags_of(struct builder *self, struct job_sources *sources)
{
    struct opt_values flags = {0}, *others = arena_new(self->arena, struct opt_values);

    vec_each (flag, &self->request->flags)
        vec_push(self->arena, &flags, *flag);
    vec_each (flag, sources->flags) {
        struct opt_values *to =
            text_among(flag->opt->name, WORDS("array", "gpus-per-node")) ? &flags : others;

        vec_push(self->arena, to, *flag);
    }
    sources->flags = others;
    return flags;
}

static int read_given(struct builder *self, struct job_sources *sources, struct err *err)
{
    struct arena *arena = self->arena;

    sources->argv = arena_new(arena, struct strs);
    if (sources->file &&
        !(sources->file_values = yaml_read_mapping(arena, sources->file, YAML_AS_TEXT, err))) {
        err->kind = ERR_USAGE;
        return -1;
    }
    if (config_gather(arena, sources, &self->given, err) < 0 ||
        job_check_values(arena, &self->given, err) < 0)
        return -1;
    if (!settings_has(&self->given.settings, "command"))
        return 0;
    err_usage(err, "cannot be used with a script");
    return job_blame(&self->given, "command", err);
}

static void tell(struct builder *self, struct report *report, const char *text)
{
    const struct sbatch *sbatch = self->sbatch;

    vec_each (notice, &sbatch->notices)
        report_warning(report, "%s", *notice);
    if (sbatch->idle.len)
        report_notice(report, "Skipped, as %s no meaning outside Slurm: %s",
                      sbatch->idle.len == 1 ? "it has" : "they have",
                      strs_join(self->arena, &sbatch->idle, ", "));
    if (self->nodes > 1 && !self->request->as_xpk)
        report_notice(report, "The script runs on each of the %d nodes%s", self->nodes,
                      strstr(text, "srun") ? ", where srun starts that node's tasks" : "");
}

int batch_add_script(struct arena *arena, const struct batch_request *request,
                     struct report *report, struct job_sources *sources, struct sbatch *sbatch,
                     struct err *err)
{
    struct builder self = {arena, request, sbatch, .settings = json_own(arena, json_object())};
    const char *file = text_is(request->path, "-") ? "standard input" : request->path;
    const char *text = read_script(arena, request->path, file, err), *slash = strrchr(file, '/');
    struct sbatch_sources script = {file, text, (const char *const *)environ,
                                    flags_of(&self, sources), request->ignore_unknown};

    if (!text || sbatch_read(arena, &script, sbatch, err) < 0 ||
        read_given(&self, sources, err) < 0)
        return -1;
    sbatch->array = text_or(sbatch->array, self.given.array);
    if (read_array(&self, err) < 0 || count_nodes(&self, report, err) < 0 ||
        count_resources(&self, err) < 0)
        return -1;

    const char *job_name = text_or(sbatch->job_name, file != request->path ? "sbatch"
                                                     : slash               ? slash + 1
                                                                           : file);
    const char *stem = arena_printf(arena, "%s.sh", job_name);

    if (!self.given.name)
        set(&self, "name", name_invent(arena, &(struct strs){&stem, 1}));
    if (sbatch->time_limit)
        set(&self, "time-limit",
            arena_printf(arena, "%llds", (long long)duration_seconds(sbatch->time_limit)));
    set(&self, "gke-disable-parallel-containers", self.given.hardware.shape.tpu ? "true" : NULL);
    set_variables(&self, job_name);
    tell(&self, report, text);
    sources->argv = command_of(&self, text);
    sources->script = (struct layer){self.settings, file};
    return 0;
}
