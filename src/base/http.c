#include "base/http.h"

#include "base/crypto.h"
#include "base/easy.h"
#include "base/loop.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

#define BODY_MAX (64 * MIB)
#define STALL_TIMEOUT (30 * SECOND)
#define BACKOFF_FIRST 200
#define BACKOFF_MAX (30 * SECOND)

/*
 * Once an HTTP/2 connection is full, libcurl opens a new one for every request that is waiting,
 * though a few would carry them all. So beyond a crowd, only some tries may be connecting at once.
 */
#define CROWD 64
#define CONNECTING_MAX 4

struct transfer {
    struct http_call call;
    TAILQ_ENTRY(transfer) link; /* in `unfinished` until done */

    int tries;
    int64_t due;               /* of the next try */
    struct arena credentials;  /* holds `authorization` */
    const char *authorization; /* as last sent; "" for none */
    bool rejected, renewed;    /* after a 401 */
    bool delivered;

    /* The try in flight; `easy` is NULL between tries. */
    struct arena arena;
    CURL *easy;
    struct buf headers;
    int64_t started, last_moved, uploaded;
    bool connecting, paused;
    char detail[CURL_ERROR_SIZE];
};

static CURLM *multi;
static int tries_in_flight, tries_connecting;
static TAILQ_HEAD(, transfer) unfinished = TAILQ_HEAD_INITIALIZER(unfinished);

static struct transfer *transfer_of(const struct http_call *call)
{
    return container_of(call, struct transfer, call);
}

static const char *method_of(const struct transfer *transfer)
{
    return text_or(transfer->call.request.method, "GET");
}

static void set_connecting(struct transfer *transfer, bool connecting)
{
    tries_connecting += connecting - transfer->connecting;
    transfer->connecting = connecting;
}

static void end_try(struct transfer *transfer)
{
    if (transfer->easy) {
        curl_multi_remove_handle(multi, transfer->easy);
        tries_in_flight--;
    }
    set_connecting(transfer, false);
    transfer->easy = NULL;
    arena_release(&transfer->arena);
}

static void finish(struct transfer *transfer)
{
    end_try(transfer);
    if (!transfer->call.done)
        TAILQ_REMOVE(&unfinished, transfer, link);
    transfer->call.done = true;
}

static void release(void *data)
{
    struct transfer *transfer = data;

    finish(transfer);
    arena_release(&transfer->credentials);
    buf_release(&transfer->headers);
    buf_release(&transfer->call.body);
    err_release(&transfer->call.error);
}

static int on_connected(void *data, char *peer, char *self, int peer_port, int self_port)
{
    (void)peer, (void)self, (void)peer_port, (void)self_port;
    set_connecting(data, false);
    return CURL_PREREQFUNC_OK;
}

static size_t on_header(char *line, size_t size, size_t len, void *data)
{
    struct transfer *transfer = data;
    long status = 0;

    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (len > 5 && memcmp(line, "HTTP/", 5) == 0)
        buf_truncate(&transfer->headers, 0);
    buf_add(&transfer->headers, line, size * len);
    transfer->call.status = (int)status;
    transfer->last_moved = clock_steady();
    return transfer->headers.len > MIB ? 0 : len;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *data)
{
    struct transfer *transfer = data;
    struct http_call *call = &transfer->call;
    size_t len = size * count, most = call->request.max_size ? call->request.max_size : BODY_MAX;

    transfer->last_moved = clock_steady();
    if (call->request.write && http_ok(call)) {
        transfer->delivered = true;
        return call->request.write(call, bytes, len) < 0 ? 0 : len;
    }
    if (call->body.len + len > most) {
        snprintf(transfer->detail, sizeof transfer->detail, "the reply is larger than %s",
                 text_size(&transfer->arena, most));
        return 0;
    }
    buf_add(&call->body, bytes, len);
    return len;
}

static size_t on_read(char *bytes, size_t size, size_t count, void *data)
{
    struct transfer *transfer = data;
    struct http_call *call = &transfer->call;
    ssize_t got = call->request.read(call, transfer->uploaded, bytes, size * count);

    transfer->last_moved = clock_steady();
    transfer->paused = got == HTTP_PAUSE;
    if (got < 0)
        return transfer->paused ? CURL_READFUNC_PAUSE : CURL_READFUNC_ABORT;
    transfer->uploaded += got;
    return (size_t)got;
}

static int on_seek(void *data, curl_off_t offset, int origin)
{
    (void)origin; /* always SEEK_SET */
    ((struct transfer *)data)->uploaded = offset;
    return CURL_SEEKFUNC_OK;
}

/* A large body that is in memory leaves with no callback of ours to show that it moves. */
static int on_progress(void *data, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up)
{
    struct transfer *transfer = data;

    (void)down_total, (void)down, (void)up_total;
    if (up > transfer->uploaded) {
        transfer->uploaded = up;
        transfer->last_moved = clock_steady();
    }
    return 0;
}

static void set_body(struct transfer *transfer)
{
    const struct http_request *request = &transfer->call.request;
    const char *method = method_of(transfer), *body = request->body ? request->body : "";
    CURL *easy = transfer->easy;

    if (request->read) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload_len);
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)(512 * KIB));
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
        curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
        curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
        curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    } else if (request->body || text_among(method, WORDS("POST", "PUT", "PATCH"))) {
        size_t len = request->body_len ? request->body_len : strlen(body);

        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
        curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
        curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
        curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
    }
    curl_easy_setopt(easy, CURLOPT_NOBODY, text_is(method, "HEAD") ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
}

static void set_headers(struct transfer *transfer)
{
    struct arena *arena = &transfer->arena;
    struct strs lines = {0};

    vec_each (line, &transfer->call.request.headers)
        vec_push(arena, &lines, *line);
    vec_push(arena, &lines, "Expect:"); /* would cost a round trip */
    if (text_or(transfer->authorization, NULL))
        vec_push(arena, &lines, arena_printf(arena, "Authorization: %s", transfer->authorization));
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, easy_list(arena, &lines));
}

/* Fetches the credentials. Returns false if the call is over instead. */
static bool authorize(struct transfer *transfer)
{
    struct http_auth *auth = transfer->call.request.auth;
    const char *rejected = transfer->rejected ? transfer->authorization : NULL, *value = NULL;

    if (!auth)
        return true;
    auth->busy = true;
    auth->refused = rejected ? &transfer->call : NULL;
    int result = auth->get(auth, rejected, &value, &transfer->call.error);
    auth->busy = false;

    value = text_or(value, "");
    if (result == 0 && strpbrk(value, "\r\n"))
        result = err_fail(&transfer->call.error, "the credential has a line break in it");
    transfer->rejected = false;
    transfer->authorization = arena_strdup(&transfer->credentials, value);
    return result == 0 && !text_is(value, rejected);
}

static void start_try(struct transfer *transfer)
{
    struct http_call *call = &transfer->call;

    err_release(&call->error);
    transfer->due = NEVER;
    if (!authorize(transfer)) {
        finish(transfer);
        return;
    }

    CURL *easy = easy_open(&transfer->arena, call->request.url, call->request.route);

    call->status = 0;
    buf_truncate(&call->body, 0);
    buf_truncate(&transfer->headers, 0);
    transfer->easy = easy;
    transfer->uploaded = 0;
    transfer->paused = false;
    transfer->started = transfer->last_moved = clock_steady();
    set_body(transfer);
    set_headers(transfer);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, call->request.follow_redirects ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, 10L);
    /* Requests started together wait to share one HTTP/2 connection, and so one handshake. */
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, text_starts(call->request.url, "https:") ? 1L : 0L);
    if (!call->request.write)
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_multi_add_handle(multi, easy);
    set_connecting(transfer, true);
    tries_in_flight++;
}

static bool worth_retrying(const struct transfer *transfer, CURLcode code)
{
    const struct http_call *call = &transfer->call;
    bool repeatable = call->request.idempotent || !text_is(method_of(transfer), "POST");

    if (transfer->delivered || transfer->tries >= call->request.retries)
        return false;
    /* Silence has cost a long wait already, and a name that is unknown stays so. */
    if (code == CURLE_OPERATION_TIMEDOUT || code == CURLE_COULDNT_RESOLVE_HOST)
        return false;
    if (code != CURLE_OK)
        return call->error.kind == ERR_UNAVAILABLE && (repeatable || code == CURLE_COULDNT_CONNECT);
    if (call->request.should_retry)
        return call->request.should_retry(call);
    return call->status == 429 || call->status == 408 ||
           (repeatable && call->status >= 502 && call->status <= 504);
}

static int64_t backoff(struct transfer *transfer)
{
    scoped(arena) struct arena arena = {0};
    int64_t asked = text_int_or(http_header(&arena, &transfer->call, "Retry-After"), 0) * SECOND;
    int64_t delay = MIN((int64_t)BACKOFF_FIRST << MIN(transfer->tries, 16), BACKOFF_MAX);

    delay = delay / 2 + random_below((uint32_t)delay / 2);
    return MAX(delay, MIN(asked, BACKOFF_MAX));
}

static void trace(const struct transfer *transfer)
{
    const struct http_call *call = &transfer->call;
    scoped(arena) struct arena arena = {0};

    if (text_env("MUSTER_DEBUG"))
        fprintf(stderr, "debug: %s %s: %d in %lld ms\n", method_of(transfer),
                text_printable(&arena, text_cut(&arena, call->request.url, '?', NULL)),
                call->status, (long long)(clock_steady() - transfer->started));
}

static void conclude_try(struct transfer *transfer, CURLcode code)
{
    struct http_call *call = &transfer->call;
    const struct http_route *route = call->request.route;

    trace(transfer);
    if (code != CURLE_OK)
        easy_error(call->request.url, code, transfer->detail, &call->error);
    if (call->error.kind == ERR_UNAVAILABLE && !call->status && route && route->advice)
        err_hint(&call->error, "%s", route->advice);
    end_try(transfer);
    if (call->status == 401 && call->request.auth && !transfer->renewed) {
        /* Being asked to log in is no refusal of a credential, so it spares the one renewal. */
        transfer->rejected = true;
        transfer->renewed = *transfer->authorization != '\0';
        transfer->due = 0;
    } else if (worth_retrying(transfer, code)) {
        transfer->due = clock_steady() + backoff(transfer);
        transfer->tries++;
    } else {
        finish(transfer);
    }
}

/* When the transfer next needs a look, short of an event from libcurl. */
static int64_t next_look(const struct transfer *transfer)
{
    const struct http_request *request = &transfer->call.request;
    int64_t patience = request->stall_timeout ? request->stall_timeout : STALL_TIMEOUT;
    bool crowded = tries_in_flight >= CROWD && tries_connecting >= CONNECTING_MAX;

    if (!transfer->easy)
        return crowded || (request->auth && request->auth->busy) ? NEVER : transfer->due;
    if (transfer->paused)
        return NEVER;
    /* A stream may be silent for ever, but not before its reply has begun. */
    if (patience == NEVER)
        return transfer->call.status ? NEVER : transfer->last_moved + STALL_TIMEOUT;
    return transfer->last_moved + patience;
}

static struct transfer *most_urgent(void)
{
    struct transfer *urgent = TAILQ_FIRST(&unfinished);

    for (struct transfer *each = urgent; each; each = TAILQ_NEXT(each, link)) {
        if (next_look(each) < next_look(urgent))
            urgent = each;
    }
    return urgent;
}

/* Moves data, concludes the tries that have ended or stalled, and starts those that are due. */
static void advance(void)
{
    struct transfer *transfer;
    const CURLMsg *message;
    int count;

    curl_multi_perform(multi, &count);
    while ((message = curl_multi_info_read(multi, &count))) {
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        conclude_try(transfer, message->data.result);
    }
    while ((transfer = most_urgent()) && next_look(transfer) <= clock_steady()) {
        if (!transfer->easy) {
            start_try(transfer);
            continue;
        }
        snprintf(transfer->detail, sizeof transfer->detail, "no answer for %s",
                 duration_format(&transfer->arena, clock_steady() - transfer->last_moved));
        conclude_try(transfer, CURLE_OPERATION_TIMEDOUT);
    }
}

static void engine_poll(struct pollfd *fds, size_t count, int timeout)
{
    scoped(arena) struct arena arena = {0};
    struct curl_waitfd *extra = arena_array(&arena, struct curl_waitfd, count);
    const struct transfer *urgent = most_urgent();
    int64_t patience = urgent ? next_look(urgent) - clock_steady() : timeout;

    for (size_t i = 0; i < count; i++) {
        extra[i].fd = fds[i].fd;
        extra[i].events = (short)((fds[i].events & POLLIN ? CURL_WAIT_POLLIN : 0) |
                                  (fds[i].events & POLLOUT ? CURL_WAIT_POLLOUT : 0));
    }
    curl_multi_poll(multi, extra, (unsigned)count, patience < 0 ? 0 : (int)MIN(patience, timeout),
                    NULL);
    advance();
    poll(fds, count, 0); /* libcurl does not pass hang-ups on */
}

struct http_call *http_start(struct arena *arena, const struct http_request *request)
{
    static const struct loop_engine engine = {engine_poll};
    struct transfer *transfer = arena_new(arena, struct transfer);

    if (!multi) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        multi = allocated(curl_multi_init());
        curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 64L);
        loop_set_engine(&engine);
    }
    transfer->call.request = *request;
    TAILQ_INSERT_TAIL(&unfinished, transfer, link);
    arena_defer(arena, release, transfer);
    return &transfer->call;
}

int http_wait(struct http_call *call, struct err *err)
{
    while (!call->done) {
        if (loop_wait(NEVER, err) < 0)
            return -1;
    }
    return call->error.kind ? err_copy(err, &call->error) : 0;
}

struct http_call *http_send(struct arena *arena, const struct http_request *request,
                            struct err *err)
{
    struct http_call *call = http_start(arena, request);

    return http_wait(call, err) < 0 ? NULL : call;
}

void http_resume(struct http_call *call)
{
    struct transfer *transfer = transfer_of(call);

    if (transfer->easy && transfer->paused) {
        transfer->paused = false;
        transfer->last_moved = clock_steady();
        curl_easy_pause(transfer->easy, CURLPAUSE_CONT);
    }
}

bool http_ok(const struct http_call *call)
{
    return call->status >= 200 && call->status < 300;
}

char *http_header(struct arena *arena, const struct http_call *call, const char *name)
{
    size_t len = strlen(name);

    for (const char *at = buf_text(&transfer_of(call)->headers); (at = strchr(at, '\n'));) {
        if (strncasecmp(++at, name, len) == 0 && at[len] == ':')
            return text_trim(arena, text_cut(arena, at + len + 1, '\n', NULL));
    }
    return NULL;
}

static enum err_kind kind_of(int status)
{
    if (status == 401 || status == 403)
        return ERR_DENIED;
    if (status == 404)
        return ERR_NOT_FOUND;
    if (status == 409 || status == 412)
        return ERR_CONFLICT;
    return status == 408 || status == 429 || status >= 500 ? ERR_UNAVAILABLE : ERR_FAILED;
}

int http_refusal(const struct http_call *call, const char *message, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    const char *host = text_or(easy_url_part(&arena, call->request.url, CURLUPART_HOST), "it");
    const char *body = text_cut(&arena, text_trim(&arena, buf_text(&call->body)), '\n', NULL);
    enum err_kind kind = kind_of(call->status);

    if (text_or(message, NULL))
        return err_set(err, kind, "%s", message);
    if (*body == '<')
        body = "a web page, perhaps from a proxy";
    return err_set(err, kind, "%s answered HTTP %d%s%.200s", host, call->status, *body ? ": " : "",
                   body);
}
