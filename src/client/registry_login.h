/* Where a registry's user name and password come from. */
#pragma once

#include "base/arena.h"
#include "base/err.h"

/* All NULL means anonymous. */
struct registry_credential {
    const char *user, *password;
    const char *refresh_token; /* traded for access tokens, in place of a password */
    const char *access_token;  /* sent as it is */
};

/* A source of credentials for some hosts. */
struct registry_login {
    /*
     * Fills in `credential`, or leaves it empty if `host` is not one of its own. It is asked again
     * whenever the registry's token runs out or is refused, so it may hand out short-lived
     * passwords. It may wait.
     */
    int (*get)(const struct registry_login *login, struct arena *arena, const char *host,
               struct registry_credential *credential, struct err *err);
};

/* Reads Docker's config.json, and runs the credential helper that it names for `host`, if any. */
int registry_login_docker(struct arena *arena, const char *host,
                          struct registry_credential *credential, struct err *err);
