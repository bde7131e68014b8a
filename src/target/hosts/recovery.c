#include "target/hosts/recovery.h"

#include "base/fs.h"
#include "base/loop.h"
#include "base/proc.h"
#include "base/reaper.h"
#include "base/text.h"
#include "target/hosts/deploy.h"
#include "target/hosts/lease.h"
#include "target/hosts/tree.h"
#include "target/hosts/watch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESUME_VERSION 1
#define RETRY_PAUSE_MAX (30 * SECOND)

/* A login that has worked may work again. It gets this many of ssh's timeouts: ten minutes. */
#define LOCK_OUT_TIMEOUTS 40

/* How often giving the pod back is tried before the user is told to do it. */
#define RETURN_TRIES 12

struct supervisor {
    struct arena arena;
    const char *path;
    struct record record;
    int control;

    struct job job;
    struct host_site site;
    struct lease lease;
    struct target target; /* only to name the hosts in errors */

    struct report report;
    struct log_sink sink;
    struct log_cursor *cursors;
    bool output_lost;
    int64_t refused_since; /* 0 unless the hosts of a running job refuse us */
    bool locked_out;

    struct follow follow;
    struct watch watch;

    /* These outlast the process, in RECORD_RESUME. */
    struct restart_history history;
    bool running;    /* the attempt in `history` has been started somewhere */
    int64_t started; /* the first one */
    enum state end;  /* final once only the pod is left to deal with */

    struct arena status_arena;
    struct job_status status;
};

static void supervisor_release(struct supervisor *self)
{
    arena_release(&self->status_arena);
    arena_release(&self->arena);
}

static void say(struct report *report, enum report_level level, const char *text)
{
    const struct supervisor *self = container_of(report, struct supervisor, report);
    scoped(arena) struct arena arena = {0};
    scoped(fd) int fd =
        openat(self->record.dir, RECOVERY_EVENTS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    dprintf(fd, "%s %s%s\n", clock_format(&arena, clock_now()),
            level == REPORT_WARNING ? "warning: " : "", text_printable(&arena, text));
}

static void show_no_progress(struct report *report, const char *label, uint64_t done,
                             uint64_t total)
{
    (void)report, (void)label, (void)done, (void)total;
}

/* A full disk here must not end the job there. */
static int keep_output(struct log_sink *sink, int rank, const char *data, size_t len)
{
    struct supervisor *self = container_of(sink, struct supervisor, sink);
    scoped(fd) int fd = record_open_log(&self->record, self->cursors[rank].attempt, rank,
                                        O_WRONLY | O_CREAT | O_APPEND);

    self->output_lost = fd_write(fd, data, len) < 0 || self->output_lost;
    return 0;
}

static void next_log(struct log_sink *sink, int rank)
{
    container_of(sink, struct supervisor, sink)->cursors[rank].attempt++;
}

static void find_cursors(struct supervisor *self)
{
    for (int rank = 0; rank < self->status.num_workers; rank++) {
        scoped(fd) int fd = record_open_log(&self->record, self->history.restarts, rank, O_RDONLY);
        struct stat info;

        self->cursors[rank] =
            (struct log_cursor){self->history.restarts, fstat(fd, &info) == 0 ? info.st_size : 0};
    }
}

static int save_progress(const struct supervisor *self, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    json_t *stored = json_make("{s:i, s:i, s:i, s:b, s:I, s:s}", "version", RESUME_VERSION,
                               "attempt", self->history.restarts, "charged", self->history.charged,
                               "running", self->running, "started", (json_int_t)self->started,
                               "end", state_names[self->end]);

    return fs_write_json(self->record.dir, RECORD_RESUME, json_own(&arena, stored),
                         FS_PRIVATE | FS_DURABLE, err);
}

int recovery_prepare(const struct record *record, struct err *err)
{
    return save_progress(&(struct supervisor){.record = *record}, err);
}

static void set_status(struct supervisor *self, const struct job_status *status)
{
    struct arena fresh = {0};

    self->status = status_copy(&fresh, status);
    arena_release(&self->status_arena);
    self->status_arena = fresh;
}

/* An end is held back until the pod has been dealt with, as whoever waits then goes away. */
static void publish(const struct supervisor *self)
{
    struct job_status shown = self->status;

    shown.state = state_is_final(shown.state) ? STATE_RUNNING : shown.state;
    shown.finished = 0;
    record_write_status(&self->record, &shown, self->output_lost);
}

static int on_status(struct follow *follow, const struct job_status *status, struct err *err)
{
    struct supervisor *self = container_of(follow, struct supervisor, follow);

    self->refused_since = 0;
    set_status(self, status);
    publish(self);
    if (self->watch.history.restarts <= self->history.restarts)
        return 0;
    self->history = self->watch.history;
    return save_progress(self, err);
}

static void end_with(struct supervisor *self, enum state state, const char *reason)
{
    self->status.state = state;
    if (reason)
        self->status.failure = (struct failure){NONE, NONE, arena_strdup(&self->arena, reason)};
    vec_each (worker, &self->status.workers)
        worker->state = state_is_final(worker->state) ? worker->state : STATE_CANCELLED;
}

static int stay_with(struct supervisor *self, struct arena *arena, const struct sighting *seen,
                     struct err *err)
{
    struct log_query query = {LOG_QUERY_INIT, .sink = &self->sink};
    struct job_status last;

    find_cursors(self);
    self->follow = (struct follow){self->job.name, .deadline = NEVER, .logs = &query,
                                   .steers = true, .on_status = on_status};
    self->watch = (struct watch){&self->site, &self->follow, &self->job, self->cursors};
    return watch_follow(arena, &self->watch, seen, &last, err);
}

/* Returns 1 if the job is on the site's hosts, 0 if it is not, or -1. */
static int look_for_job(struct supervisor *self, struct arena *arena, struct sighting *seen,
                        struct err *err)
{
    if (survey_find(arena, &self->site, self->job.name, seen, err) < 0)
        return err_catch(err, ERR_NOT_FOUND) ? 0 : -1;
    return text_is(seen->verdict.status.id, json_text(self->record.job, "id"));
}

/* Counts the loss of the last attempt with its pod. Fails if no other is allowed. */
static int count_loss(struct supervisor *self, struct err *err)
{
    const char *reason = text_or(self->status.failure.reason, "its pod was lost");
    int64_t delay;

    if (!self->running)
        return 0;
    if (restart_judge(&self->job.restart, (struct attempt_end){.preempted = true}, &self->history,
                      &delay) != RESTART_AGAIN)
        return err_fail(err, "%s", restart_explain_cap(&self->arena, reason));
    self->running = false;
    return save_progress(self, err);
}

static int deploy(struct supervisor *self, struct arena *arena, struct err *err)
{
    struct deployment deployment = {
        &self->job,
        &self->site.fleet,
        .target = &self->target,
        .id = json_text(self->record.job, "id"),
        .created = json_int(self->record.job, 0, "created"),
        .started = self->started,
        .history = self->history,
    };
    const json_t *record;

    if (self->site.fleet.len != (size_t)self->status.num_workers)
        return err_fail(err, "the pod has %zu hosts, and the job %d workers", self->site.fleet.len,
                        self->status.num_workers);
    if (self->job.code.build_context &&
        !(deployment.code =
              tree_walk(arena, path_join(arena, self->path, RECOVERY_CODE), LINKS_KEPT, err)))
        return -1;
    if (deploy_inspect(arena, &deployment, err) < 0 ||
        !(record = deploy_start(arena, &deployment, err)))
        return -1;
    report_notice(&self->report, "Started attempt %d in %s", self->history.restarts,
                  self->site.pod.zone);
    self->running = true;
    self->started = json_int(record, 0, "started");
    return save_progress(self, err);
}

/* Gets a pod, sees that the job is on it, and stays until the job or the pod ends. */
static int serve_one_pod(struct supervisor *self, struct arena *arena, struct err *err)
{
    struct sighting seen;
    int found;

    self->watch.loss = NULL;
    if (lease_obtain(&self->lease, err) < 0 ||
        (found = look_for_job(self, arena, &seen, err)) < 0 ||
        (!found && count_loss(self, err) < 0))
        return -1;
    if (!self->running &&
        (deploy(self, arena, err) < 0 || look_for_job(self, arena, &seen, err) < 0))
        return -1;
    return lease_use(&self->lease, err) < 0 ? -1 : stay_with(self, arena, &seen, err);
}

static bool may_pass(struct supervisor *self, struct err *err)
{
    if (err->kind != ERR_DENIED || !self->running || !self->site.fleet.len)
        return err->kind == ERR_UNAVAILABLE;
    if (!self->refused_since)
        self->refused_since = clock_steady();
    self->locked_out = clock_steady() - self->refused_since >= LOCK_OUT_TIMEOUTS * ssh_timeout();
    if (self->locked_out)
        err_wrap(err, "its workers may still run, so the pod is kept and still billed");
    return !self->locked_out;
}

/* Leaves a final status, unless it is interrupted. */
static int see_through(struct supervisor *self, struct err *err)
{
    for (int64_t pause = SECOND;;) {
        scoped(arena) struct arena arena = {0};
        int result = serve_one_pod(self, &arena, err);

        if (err->kind == ERR_INTERRUPTED)
            return -1;

        const char *loss = result < 0 ? site_loss(&arena, &self->site) : self->watch.loss;

        if (loss) {
            report_notice(&self->report, "%s: %s", self->job.name, loss);
            end_with(self, STATE_FAILED, loss);
            err_release(err);
            if (!self->job.hosts.recover || count_loss(self, err) < 0)
                break;
            self->status.state = STATE_PENDING;
            publish(self);
        } else if (result == 0 || !may_pass(self, err)) {
            break;
        } else {
            report_warning(&self->report, "%s", err->message);
            err_release(err);
            if (loop_sleep(pause = MIN(2 * pause, RETRY_PAUSE_MAX), err) < 0)
                return -1;
        }
    }
    if (err->kind)
        end_with(self, STATE_FAILED, err->message);
    err_release(err);
    return 0;
}

static bool is_cancelled(const struct supervisor *self)
{
    return poll(&(struct pollfd){self->control, POLLIN}, 1, 0) > 0;
}

/* Stops whatever of the job is on the pod, and takes the rest of its logs. */
static int stop_workers(struct supervisor *self, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    struct sighting seen;
    struct tpu_pod pod;

    self->site.fleet = (struct fleet){0};
    if (site_look(&arena, &self->site, &pod, err) < 0)
        return -1;
    if (tpu_phase(&pod) != TPU_READY)
        return 0;

    int found = look_for_job(self, &arena, &seen, err);

    if (found <= 0)
        return found;

    struct errands errands = survey_signal(&arena, &seen, "cancel");

    if (errands_finish(&errands, err) < 0 || look_for_job(self, &arena, &seen, err) < 0)
        return -1;
    return stay_with(self, &arena, &seen, err);
}

/* So that a supervisor that takes over does not see the pod's deletion as a loss. */
static void note_end(struct supervisor *self)
{
    scoped(err) struct err problem = {0};

    publish(self);
    self->end = self->status.state;
    if (save_progress(self, &problem) < 0)
        report_warning(&self->report, "%s", problem.message);
}

static int give_back(struct supervisor *self, struct err *err)
{
    for (int tries = 0; lease_end(&self->lease, err) < 0; tries++) {
        if (err->kind == ERR_INTERRUPTED)
            return -1;

        bool tries_again = err->kind != ERR_DENIED && tries < RETURN_TRIES;

        report_warning(&self->report, "cannot delete %s: %s%s", self->site.pod.name, err->message,
                       tries_again ? "" : "; it is still billed, so delete it yourself");
        err_release(err);
        if (!tries_again)
            break;
        if (loop_sleep(MIN((SECOND / 2) << tries, 5 * MINUTE), err) < 0)
            return -1;
    }
    return 0;
}

static void on_cancel(int number)
{
    (void)number;
    raise(SIGTERM);
}

static int supervise(struct supervisor *self, struct err *err)
{
    loop_catch_signals();
    if (state_is_final(self->end)) {
        self->status.state = self->end;
        return give_back(self, err);
    }

    /* A byte in the FIFO then interrupts whichever wait is under way. */
    signal(SIGIO, on_cancel);
    fcntl(self->control, F_SETOWN, getpid());
    fcntl(self->control, F_SETFL, O_NONBLOCK | O_ASYNC);

    bool cut_short = is_cancelled(self) || see_through(self, err) < 0;

    signal(SIGIO, SIG_IGN);
    if (cut_short && !is_cancelled(self))
        return -1;
    err_release(err);
    loop_resume();
    if (cut_short) {
        if (stop_workers(self, err) < 0)
            report_warning(&self->report, "workers may still run: %s", err->message);
        err_release(err);
        end_with(self, self->status.state == STATE_SUCCEEDED ? STATE_SUCCEEDED : STATE_CANCELLED,
                 NULL);
    }
    if (self->locked_out)
        return 0;
    note_end(self);
    return give_back(self, err);
}

static int take_secrets(struct supervisor *self, struct err *err)
{
    scoped(buf) struct buf text = {0};

    if (buf_read_fd(&text, STDIN_FILENO, FILE_SIZE_MAX) < 0)
        return err_errno(err, "cannot read the secrets");
    for (const char *at = buf_text(&text); at < buf_text(&text) + text.len; at += strlen(at) + 1) {
        const char *value, *name = text_cut(&self->arena, at, '=', &value);

        pairs_set(&self->arena, &self->job.secrets, name, arena_strdup(&self->arena, value));
    }
    return 0;
}

static int load(struct supervisor *self, struct err *err)
{
    struct arena *arena = &self->arena;
    const json_t *resume = fs_read_json(arena, self->record.dir, RECORD_RESUME, err);

    if (!resume || json_check_version(resume, RESUME_VERSION, err) < 0 ||
        deploy_recall(arena, self->record.job, true, &self->job, err) < 0 ||
        take_secrets(self, err) < 0 ||
        site_open(arena, &self->job.destination, &self->report, &self->site, err) < 0)
        return -1;
    self->history = (struct restart_history){(int)json_int(resume, 0, "attempt"),
                                             (int)json_int(resume, 0, "charged")};
    self->running = json_flag(resume, "running");
    self->started = json_int(resume, 0, "started");
    self->end = state_parse(json_text(resume, "end"), STATE_PENDING);
    self->cursors = arena_array(arena, struct log_cursor, (size_t)self->status.num_workers);
    self->target = (struct target){.name = self->site.name,
                                   self->site.name,
                                   arena_printf(arena, " --target %s", self->site.name),
                                   .report = &self->report};
    if (lease_open(&self->site, &self->job.hosts, &self->lease, err) < 0)
        return -1;
    return lease_lock(&self->lease, err);
}

int recovery_main(const char *path, struct err *err)
{
    scoped(supervisor) struct supervisor self = {
        .path = path,
        .report = {say, show_no_progress},
        .sink = {.write = keep_output, .end = next_log},
    };
    int input = dup(STDIN_FILENO), alive = dup(STDOUT_FILENO);

    self.control = dup(STDERR_FILENO);
    reaper_drop_files((int[]){input, alive, self.control}, 3);
    dup2(input, STDIN_FILENO);
    close(input);
    fcntl(alive, F_SETFD, FD_CLOEXEC);
    fcntl(self.control, F_SETFD, FD_CLOEXEC);
    if (record_open(&self.arena, AT_FDCWD, path, &self.record, err) < 0 ||
        record_read_status(&self.arena, &self.record, &self.status, err) < 0)
        return -1;
    if (state_is_final(self.status.state))
        return 0;
    if (load(&self, err) < 0)
        end_with(&self, STATE_FAILED, err->message);
    else if (supervise(&self, err) < 0)
        return -1;
    fs_remove_tree(self.record.dir, RECOVERY_CODE);
    self.status.finished = clock_now();
    record_write_status(&self.record, &self.status, self.output_lost);
    return 0;
}

int recovery_spawn(const char *path, const struct record_keys *keys, const struct pairs *secrets,
                   struct err *err)
{
    scoped(arena) struct arena arena = {0};
    scoped(buf) struct buf text = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_errno(err, "cannot start the job's supervisor");

    /* A new process rather than a fork, since this one's connections cannot be shared. The keys
     * go as its stdout and stderr, so that the record never reads as abandoned in between. */
    scoped(fd) int theirs = ends[0];
    scoped(fd) int ours = ends[1];
    struct proc_spec spec = {
        WORDS(text_or(proc_own_path(&arena), "/proc/self/exe"), RECOVERY_WORD, path),
        .dir = "/",
        .in = theirs,
        .out = keys->alive,
        .err = keys->control,
        .own_session = true};

    if (proc_spawn(&spec, err) < 0)
        return err_wrap(err, "cannot start the job's supervisor");
    fd_release(&theirs);
    vec_each (secret, secrets)
        buf_printf(&text, "%s=%s%c", secret->name, secret->value, '\0');
    if (fd_write(ours, text.data, text.len) < 0)
        return err_errno(err, "cannot give the job's supervisor its secrets");
    return 0;
}
