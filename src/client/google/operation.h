/*
 * Changes that take time. One state machine sends the request and follows its long-running
 * operation, in the shape that the URL's API has: GKE's, Compute's or the standard one. It never
 * blocks, so any number can run side by side:
 *
 *     do {
 *         int64_t wake = NEVER;
 *         ... google_operation_poll(each, &wake) for each ...
 *     } while (some are not done && loop_wait(wake, err) == 0);
 */
#pragma once

#include "client/google/call.h"

struct google_operation {
    bool done;
    struct err error; /* once the request or the operation has failed */
    enum google_fault fault;

    /* The operation as last seen. NULL until the request is accepted; replaced by each poll. */
    json_t *state;

    /* While the resource is busy the request is sent again, for up to an hour. This says why. */
    const char *delayed_by;
};

/* Releasing `arena` stops the following; the change itself goes on. */
struct google_operation *google_operation_start(struct arena *arena, struct google *google,
                                                const struct google_request *request);

/* Moves it on and returns `done`. Lowers *wake to the time of its next step, if that is sooner. */
bool google_operation_poll(struct google_operation *operation, int64_t *wake);

int google_operation_wait(struct google_operation *operation, struct err *err);

/* google_operation_start() and google_operation_wait(). */
int google_change(struct google *google, const struct google_request *request, struct err *err);
