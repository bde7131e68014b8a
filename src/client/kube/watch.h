/*
 * A live copy of a collection: a list, then a watch. It carries on after a dropped connection,
 * lists again after 410 Gone, and polls if it may not watch, or if watches bring nothing.
 */
#pragma once

#include "client/kube/kube.h"

struct kube_watch {
    json_t *objects; /* by uid */
    json_t *gone;    /* by uid, as last seen; the owner may remove what it is done with */
    bool synced;     /* a whole list has been read */
    bool changed;    /* the owner clears this */
    int64_t due;     /* when kube_watch_poll() next has work to start, or NEVER */
};

/* `trim`, if set, drops what is not needed from each object. Releasing `arena` ends the watch. */
struct kube_watch *kube_watch_start(struct arena *arena, struct kube *kube, const char *path,
                                    void (*trim)(json_t *object));

/* Takes in what the event loop has received. Fails if the server refuses, or stays away long. */
int kube_watch_poll(struct kube_watch *watch, struct err *err);

/* Lists again, to be sure of all that has happened until now. Clears `synced`. */
void kube_watch_resync(struct kube_watch *watch);
