#include "manifest/wrapper.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/status.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Its own variables start with _m_, so that they overwrite none of the user's. */
static const char functions[] =
    "_m_note() {\n"
    "  [ ! -w /dev/termination-log ] ||\n"
    "    echo \"muster: $* at=${EPOCHREALTIME:-$(date +%s.%N 2>&1)}\" >>/dev/termination-log\n"
    "}\n"
    "_m_signal() { kill -$1 $_m_all 2>/dev/null || kill -$1 $_m_child 2>/dev/null; }\n"
    "_m_stop() {\n"
    "  [ -n \"$_m_stopped\" ] || _m_note stopped\n"
    "  _m_stopped=1 _m_woken=1\n"
    "  [ -z \"$_m_child\" ] || _m_signal TERM\n"
    "}\n"
    "trap _m_stop TERM INT\n";

/*
 * As process 1, -1 reaches all in the container, even those in sessions of their own. After a
 * signal it waits for all of them: a shell dies at once while its child saves a checkpoint.
 */
static const char supervise[] =
    "[ $$ = 1 ] || ! command -v setsid >/dev/null || set -- setsid \"$@\"\n"
    "[ -z \"$_m_stopped\" ] || exit 143\n"
    "(exec \"$@\") &\n"
    "if [ $$ = 1 ]; then _m_all=-1; else _m_all=-$!; fi\n"
    "_m_child=$!\n"
    "[ -z \"$_m_stopped\" ] || _m_signal TERM\n"
    "while _m_woken=; wait $_m_child 2>/dev/null; _m_code=$?; [ -n \"$_m_woken\" ]; do :; done\n"
    "if [ -n \"$_m_stopped\" ]; then\n"
    "  while kill -0 $_m_all; do sleep 0.1 || sleep 1; done 2>/dev/null\n"
    "  exit $((_m_code ? _m_code : 143))\n"
    "fi\n";

/* A code that the failure policy does not restart for free. */
static int charged_code(const struct restart_policy *policy)
{
    int code = 1;

    while (code < 255 && policy->is_free[code])
        code++;
    return code;
}

static void add_ranks(struct buf *out, const struct job *job, const struct variables *variables)
{
    buf_printf(out, "_m_rank=$((${" WRAPPER_SLICE ":-0} * %d + ${JOB_COMPLETION_INDEX:-0}))\n",
               job_workers_per_slice(job));
    vec_each (variable, variables) {
        if (variable->source == FROM_RANK)
            buf_printf(out, "export %s=$_m_rank\n", variable->name);
    }
}

/* The controller would restart a free code for ever, so the last attempt hides it in the note. */
static void add_last_attempt(struct arena *arena, struct buf *out,
                             const struct restart_policy *policy)
{
    struct strs codes = {0};

    for (int code = 1; code < 256; code++) {
        if (policy->is_free[code])
            vec_push(arena, &codes, arena_printf(arena, "%d", code));
    }
    if (codes.len)
        buf_printf(out,
                   "[ ${" WRAPPER_ATTEMPT ":-0} -lt %d ] || case $_m_code in\n"
                   "  %s) _m_note capped code=$_m_code; exit %d ;;\n"
                   "esac\n",
                   policy->max_attempts - 1, strs_join(arena, &codes, "|"), charged_code(policy));
}

char *wrapper_script(struct arena *arena, const struct job *job, const struct variables *variables)
{
    scoped(buf) struct buf out = {0};

    buf_puts(&out, functions);
    buf_printf(&out, "echo '%.*s' >&2\n", (int)strlen(WRAPPER_MARKER) - 1, WRAPPER_MARKER);
    buf_printf(&out, "[ ${" WRAPPER_ATTEMPT ":-0} -lt %d ] || { _m_note capped; exit %d; }\n",
               job->restart.max_attempts, charged_code(&job->restart));
    add_ranks(&out, job, variables);
    if (job->command)
        buf_puts(&out, "set -- \"$(command -v bash || echo /bin/sh)\" -c \"$1\"\n");
    buf_puts(&out, supervise);
    add_last_attempt(arena, &out, &job->restart);
    buf_puts(&out, "[ $_m_code = 0 ] || _m_note failed\nexit $_m_code\n");
    return buf_copy(arena, &out);
}

/* Reads SECONDS.FRACTION. A shell may write a comma, and some versions of date no fraction. */
static int64_t read_time(const char *text)
{
    char *end;
    int64_t seconds = strtoll(text, &end, 10), ns = 0;

    if (seconds <= 0 || seconds >= INT64_MAX / NS_PER_SECOND - 1)
        return 0;
    if (*end == '.' || *end == ',') {
        for (int64_t scale = NS_PER_SECOND / 10; isdigit((unsigned char)*++end); scale /= 10)
            ns += (*end - '0') * scale;
    }
    return seconds * NS_PER_SECOND + ns;
}

struct wrapper_note wrapper_read_note(const char *message)
{
    const char *line = message ? strstr(message, "muster: ") : NULL;
    const char *words = text_or(text_after(line, "muster: "), ""), *at = strstr(words, " at=");
    const char *code = text_after(words, "capped code=");

    return (struct wrapper_note){
        .time = at ? read_time(at + strlen(" at=")) : 0,
        .stopped = text_starts(words, "stopped"),
        .capped = text_starts(words, "capped"),
        .exit_code = code ? (int)(strtol(code, NULL, 10) & 0xff) : NONE,
    };
}
