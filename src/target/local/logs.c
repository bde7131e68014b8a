#include "target/local/logs.h"

#include "base/fs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK (256 * KIB)

/* The most that one worker writes before the next has a turn. */
#define TURN ((int64_t)(4 * MIB))

static char chunk[CHUNK];

static int64_t size_of(int fd)
{
    struct stat info;

    return fstat(fd, &info) == 0 ? info.st_size : 0;
}

/* Where the last `lines` lines of the file start. */
static int64_t find_tail(int fd, int lines)
{
    int64_t size = size_of(fd);

    /* The last byte starts no line, whether or not it ends one. */
    for (int64_t end = size - 1; lines && end > 0;) {
        int64_t start = MAX(end - (int64_t)CHUNK, 0);

        for (ssize_t i = pread(fd, chunk, (size_t)(end - start), start); i > 0; i--) {
            if (chunk[i - 1] == '\n' && --lines == 0)
                return start + i;
        }
        end = start;
    }
    return lines ? 0 : size;
}

void log_reader_init(struct arena *arena, struct log_reader *reader, const struct record *record,
                     const struct log_query *query, const struct job_status *status)
{
    bool all = query->worker == ALL_WORKERS;

    *reader = (struct log_reader){
        .record = record,
        .query = query,
        .attempt = query->attempt == LATEST_ATTEMPT ? status->restarts : query->attempt,
        .first = all ? 0 : query->worker,
        .last = all ? status->num_workers - 1 : query->worker,
        .offsets = arena_array(arena, int64_t, (size_t)status->num_workers),
    };
    for (int rank = reader->first; query->tail != ALL_LINES && rank <= reader->last; rank++) {
        scoped(fd) int fd = record_open_log(record, reader->attempt, rank, O_RDONLY);

        reader->offsets[rank] = find_tail(fd, query->tail);
    }
}

/* Returns 1 if it copied anything, 0 if not, or -1. */
static int copy(struct log_reader *reader, int rank, int64_t most, struct err *err)
{
    scoped(fd) int fd = record_open_log(reader->record, reader->attempt, rank, O_RDONLY);
    int64_t *offset = &reader->offsets[rank], start = *offset;

    if (fd < 0)
        return errno == ENOENT ? 0 : err_errno(err, "the log of worker %d", rank);
    for (int64_t size = size_of(fd); *offset < size && *offset - start < most;) {
        ssize_t got = pread(fd, chunk, CHUNK, *offset);

        if (got < 0)
            return err_errno(err, "the log of worker %d", rank);
        if (got == 0)
            break;
        if (target_write_log(reader->query, rank, chunk, (size_t)got, err) < 0)
            return -1;
        *offset += got;
    }
    return *offset > start;
}

int log_reader_poll(struct log_reader *reader, struct err *err)
{
    int moved = 0;

    for (int rank = reader->first; rank <= reader->last; rank++) {
        int result = copy(reader, rank, TURN, err);

        if (result < 0)
            return -1;
        moved |= result;
    }
    return target_flush_logs(reader->query, err) < 0 ? -1 : moved;
}

int log_reader_finish(struct log_reader *reader, struct err *err)
{
    for (int rank = reader->first; rank <= reader->last; rank++) {
        if (copy(reader, rank, INT64_MAX, err) < 0)
            return -1;
        target_end_log(reader->query, rank);
        reader->offsets[rank] = 0;
    }
    reader->attempt++;
    return target_flush_logs(reader->query, err);
}
