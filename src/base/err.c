#include "base/err.h"

#include "base/conceal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Replaces *text with the formatted arguments, followed by ": CAUSE" if there is one. */
PRINTF_LIKE(3, 0)
static int replace(char **text, const char *cause, const char *format, va_list args)
{
    struct buf next = {0};

    buf_vprintf(&next, format, args);
    if (cause)
        buf_printf(&next, ": %s", cause);
    conceal(&next);
    free(*text);
    *text = next.data;
    return -1;
}

/* A new error takes the old one's hint away. */
static int set_kind(struct err *err, enum err_kind kind)
{
    err->kind = kind;
    free(err->hint);
    err->hint = NULL;
    return -1;
}

#define REPLACE(text, cause, format)                                                               \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        replace(text, cause, format, args);                                                        \
        va_end(args);                                                                              \
    } while (0)

void err_release(struct err *err)
{
    free(err->message);
    free(err->hint);
    *err = (struct err){0};
}

int err_set(struct err *err, enum err_kind kind, const char *format, ...)
{
    REPLACE(&err->message, NULL, format);
    return set_kind(err, kind);
}

int err_fail(struct err *err, const char *format, ...)
{
    REPLACE(&err->message, NULL, format);
    return set_kind(err, ERR_FAILED);
}

int err_usage(struct err *err, const char *format, ...)
{
    REPLACE(&err->message, NULL, format);
    return set_kind(err, ERR_USAGE);
}

int err_interrupted(struct err *err)
{
    return err_set(err, ERR_INTERRUPTED, "interrupted");
}

int err_errno(struct err *err, const char *format, ...)
{
    int code = errno;

    REPLACE(&err->message, strerror(code), format);
    if (code == EACCES || code == EPERM)
        return set_kind(err, ERR_DENIED);
    return set_kind(err, code == ENOENT ? ERR_NOT_FOUND : ERR_FAILED);
}

int err_wrap(struct err *err, const char *format, ...)
{
    REPLACE(&err->message, err->message, format);
    return -1;
}

int err_hint(struct err *err, const char *format, ...)
{
    REPLACE(&err->hint, NULL, format);
    return -1;
}

int err_copy(struct err *to, const struct err *from)
{
    err_set(to, from->kind, "%s", from->message);
    return from->hint ? err_hint(to, "%s", from->hint) : -1;
}

bool err_catch(struct err *err, enum err_kind kind)
{
    if (err->kind != kind)
        return false;
    err_release(err);
    return true;
}
