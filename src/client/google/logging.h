/* Reading entries from Cloud Logging. */
#pragma once

#include "base/report.h"
#include "client/google/call.h"

struct logging_query {
    const char *project, *filter;
    bool newest_first;
    int page_size; /* 0 for the most */

    /* Returns whether to go on. The entry is freed with its page. */
    bool (*visit)(const json_t *entry, void *context);
    void *context;
};

/* Google allows a project only 60 pages a minute; when those are used up, it says so and waits. */
int logging_read(struct google *google, const struct logging_query *query, struct report *report,
                 struct err *err);

/* The line that a container printed, with no newline. */
const char *logging_entry_text(struct arena *arena, const json_t *entry);

/* The name under which GKE's entries have a label of their pod. */
char *logging_pod_label(struct arena *arena, const char *key);
