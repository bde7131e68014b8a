/*
 * The detached process that looks after a job with --recover or --delete-after. Its record is a
 * local job's, on the pod's shelf, so the local target reads it. Besides the usual files it has:
 *
 *   code/         the build context as it was at the submit
 *   events        what the supervisor has had to say
 */
#pragma once

#include "target/local/record.h"

#define RECOVERY_CODE "code"
#define RECOVERY_EVENTS "events"

/* The first word of the supervisor's command line; the second is the record's path. */
#define RECOVERY_WORD "supervise-pod"

/* Makes a new record one that can be resumed. */
int recovery_prepare(const struct record *record, struct err *err);

/* Starts a supervisor and hands it the keys and the values of the secrets. */
int recovery_spawn(const char *path, const struct record_keys *keys, const struct pairs *secrets,
                   struct err *err);

/* Is that supervisor. Returns when the job has ended, or on a signal, which leaves it running. */
int recovery_main(const char *path, struct err *err);
