/* Cloud TPU's API: pods of TPU VMs ("nodes"), and the queued requests that make them. */
#pragma once

#include "client/google/operation.h"

/* A node, and the request of the same name. For a list, `name` is NULL. */
struct tpu_name {
    const char *project, *zone, *name;
};

/* Reads PROJECT/ZONE/NAME. */
int tpu_name_parse(struct arena *arena, const char *text, struct tpu_name *name, struct err *err);
int tpu_name_check(const struct tpu_name *name, struct err *err);

/* As --target says it. */
char *tpu_name_format(struct arena *arena, const struct tpu_name *name);

#define TPU_NODES "nodes"
#define TPU_REQUESTS "queuedResources"

/* The URL of the named node or request, or of their list. */
char *tpu_url(struct arena *arena, const struct tpu_name *name, const char *collection);

/* The last part of a node's or a request's name. */
const char *tpu_short_name(const json_t *resource);

/* "READY", "WAITING_FOR_RESOURCES" and so on, for either. */
const char *tpu_state(const json_t *resource);

/* What is to be asked for. */
struct tpu_order {
    json_t *node; /* its settings, without `schedulingConfig` */
    bool queued;
    bool spot;
    const char *reservation; /* a name, or "-" for any */
};

/* The request that places the order. */
struct google_request tpu_order_request(struct arena *arena, const struct tpu_name *name,
                                        const struct tpu_order *order);

/* What exists under one name; either may be NULL. */
struct tpu_pod {
    json_t *node, *request;
};

enum tpu_phase {
    TPU_ABSENT,
    TPU_COMING,
    TPU_READY,
    TPU_STOPPED, /* by its owner, who can start it again */
    TPU_DEAD,    /* it will never run again, but holds quota until it is deleted */
};

enum tpu_phase tpu_phase(const struct tpu_pod *pod);

/* Whichever of the node and the request has the state that matters; NULL if neither exists. */
const json_t *tpu_speaker(const struct tpu_pod *pod);

/* Whether it is dead, or in a state that Google does not explain, and is not being deleted. */
bool tpu_wastes_quota(const struct tpu_pod *pod);

/* "PREEMPTED", or "FAILED (the reason)". */
const char *tpu_explain(struct arena *arena, const struct tpu_pod *pod);

/* The order that would get another pod like this one. */
struct tpu_order tpu_order_like(struct arena *arena, const struct tpu_pod *pod);

/* Reads the node and the request that it came from or will come from. Absence is no error. */
int tpu_find(struct arena *arena, struct google *google, const struct tpu_name *name,
             struct tpu_pod *pod, struct err *err);

/* Every node of a zone with its request, then the requests that have no node, as tpu_find(). */
struct tpu_pods {
    VEC_OF(struct tpu_pod);
};

int tpu_list(struct arena *arena, struct google *google, const struct tpu_name *zone,
             struct tpu_pods *pods, struct err *err);

/* How many nodes a request is for. */
int tpu_request_size(const json_t *request);

/* The settings of the pod's node, or else of the first that its request is for. */
json_t *tpu_settings(const struct tpu_pod *pod);

/* The call that deletes the pod's queued request, which takes the node along, or else the node. */
struct google_request tpu_delete_request(struct arena *arena, const struct tpu_name *name,
                                         const struct tpu_pod *pod);

/* Deletes the node and the request, and returns when they are gone. */
int tpu_delete(struct google *google, const struct tpu_name *name, struct err *err);
