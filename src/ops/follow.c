#include "ops/follow.h"

#include "base/text.h"

#include <string.h>

#define LAST_LINES 20
#define LAST_BYTES (64 * KIB)
#define LINE_SHOWN_MAX 2000

char *follow_explain_failure(struct arena *arena, const struct failure *failure)
{
    if (failure->rank == NONE)
        return arena_strdup(arena, failure->reason);
    return arena_printf(arena, "worker %d %s", failure->rank, failure->reason);
}

struct narrator {
    struct follow follow;
    struct target *target;
    struct arena *arena;
    int restarts;        /* NONE before the first status */
    const char *failure; /* of the current attempt, if it was seen */
};

static int narrate(struct follow *follow, const struct job_status *status, struct err *err)
{
    struct narrator *self = container_of(follow, struct narrator, follow);

    (void)err;
    if (self->restarts != NONE && status->restarts > self->restarts) {
        report_notice(self->target->report, "Restart %d of %s%s%s", status->restarts, status->name,
                      self->failure ? ": " : "", text_or(self->failure, ""));
        self->failure = NULL;
    }
    self->restarts = status->restarts;
    if (status->failure.reason && !self->failure)
        self->failure = follow_explain_failure(self->arena, &status->failure);
    return 0;
}

int follow_job(struct target *target, struct arena *arena, const struct follow *request,
               struct job_status *status, struct err *err)
{
    struct narrator narrator = {*request, target, arena, .restarts = NONE};

    narrator.follow.on_status = narrate;
    narrator.follow.steers = true;
    if (target->ops->follow(target, arena, &narrator.follow, status, err) == 0)
        return 0;
    if (!err->hint && err->kind != ERR_USAGE && err->kind != ERR_NOT_FOUND)
        err_hint(err, "the job goes on; to stop it, run 'muster job cancel %s%s'", request->name,
                 target->flags);
    return -1;
}

/* A sink that keeps the end of what it is given. */
struct keeper {
    struct log_sink sink;
    struct buf text;
};

static int keep(struct log_sink *sink, int rank, const char *data, size_t len)
{
    struct buf *text = &container_of(sink, struct keeper, sink)->text;

    (void)rank;
    buf_add(text, data, len);
    if (text->len > LAST_BYTES)
        buf_consume(text, text->len - LAST_BYTES);
    return 0;
}

/* What a terminal would be left showing of a line that a progress bar has drawn over. */
static const char *visible_part(struct arena *arena, const char *line)
{
    size_t len = strlen(line) - text_ends(line, "\r");
    const char *redrawn = memrchr(line, '\r', len), *start = redrawn ? redrawn + 1 : line;

    len -= (size_t)(start - line);
    return arena_printf(arena, "%.*s%s", (int)MIN(len, LINE_SHOWN_MAX), start,
                        len > LINE_SHOWN_MAX ? "..." : "");
}

void follow_add_last_lines(struct target *target, struct arena *arena, struct job_status *status)
{
    scoped(err) struct err unreadable = {0};
    struct keeper keeper = {.sink.write = keep};
    struct log_query query = {status->failure.rank, status->restarts, LAST_LINES, &keeper.sink};

    if (status->failure.rank == NONE)
        return;
    target->ops->logs(target, status->name, &query, &unreadable);
    for (size_t i = 0; i < keeper.text.len; i++) {
        if (!keeper.text.data[i])
            keeper.text.data[i] = '?';
    }
    if (text_ends(keeper.text.data, "\n"))
        buf_truncate(&keeper.text, keeper.text.len - 1);
    status->failure.last_lines = strs_split(arena, buf_text(&keeper.text), '\n');
    vec_each (line, &status->failure.last_lines)
        *line = visible_part(arena, *line);
    buf_release(&keeper.text);
}
