#include "client/kube/stream.h"

#include "base/text.h"
#include "client/marker.h"
#include "client/websocket.h"

#include <string.h>

#define V5 "v5.channel.k8s.io"
#define V4 "v4.channel.k8s.io"

#define MESSAGE_SIZE (64 * KIB)
#define FORWARD_LINGER (5 * SECOND)

/* Each message starts with the number of its lane. */
enum {
    EXEC_IN,
    EXEC_OUT,
    EXEC_ERR,
    EXEC_STATUS,
    EXEC_RESIZE,
    EXEC_CLOSE = 255, /* of the lane that follows; new in V5 */
};

enum {
    FORWARD_DATA,
    FORWARD_ERROR,
    FORWARD_LANES
};

/* Gives a command the input that comes as "LENGTH\nBYTES", and ends it at a length of 0. */
static const char unframe[] =
    "exec 3<&0; { while read -r n && [ \"$n\" != 0 ] && dd bs=\"$n\" count=1 iflag=fullblock; "
    "do :; done <&3 2>/dev/null & } | exec \"$@\" 3<&-";

struct stream {
    struct channel channel;
    struct arena *arena;
    struct kube *kube;
    struct websocket *socket;
    struct buf verdict; /* what came in the lane for errors */
    bool input_ended;

    struct kube_exec exec;
    struct winsize size;
    bool framed;
    struct buf held_err; /* what may yet turn out to be `exec.enough` */

    size_t skipped[FORWARD_LANES];
    int64_t last_heard;
};

static void release(void *data)
{
    struct stream *self = data;

    buf_release(&self->verdict);
    buf_release(&self->held_err);
}

static struct stream *new_stream(struct arena *arena, struct kube *kube,
                                 bool (*step)(struct channel *))
{
    struct stream *self = arena_new(arena, struct stream);

    *self = (struct stream){.arena = arena, .kube = kube};
    channel_init(arena, &self->channel, step);
    arena_defer(arena, release, self);
    return self;
}

static void open_socket(struct stream *self, const char *path, const char *protocols,
                        void (*on_message)(void *, const char *, size_t))
{
    struct websocket_spec spec = {kube_request(self->arena, self->kube, path), protocols,
                                  on_message, self};

    self->socket = websocket_start(self->arena, &spec);
}

static void send_in_lane(struct stream *self, int lane, const char *data, size_t len)
{
    scoped(buf) struct buf message = {0};

    buf_putc(&message, (char)lane);
    if (self->framed)
        buf_printf(&message, "%zu\n", len);
    buf_add(&message, data, len);
    websocket_send(self->socket, message.data, message.len);
}

/* Both protocols take input in the first lane. Returns whether there was any. */
static bool send_input(struct stream *self)
{
    struct buf *input = &self->channel.input;
    size_t len = MIN(input->len, MESSAGE_SIZE);

    if (!len || !websocket_is_ready(self->socket))
        return false;
    send_in_lane(self, 0, input->data, len);
    buf_consume(input, len);
    return true;
}

/* True once, when all the input has been sent. */
static bool reaches_input_end(struct stream *self)
{
    if (self->input_ended || !self->channel.input_ends || self->channel.input.len ||
        !self->socket->protocol)
        return false;
    self->input_ended = true;
    return true;
}

static void finish(struct stream *self)
{
    self->channel.out_ended = self->channel.done = true;
    if (!self->socket->protocol)
        kube_refusal(&self->socket->call, &self->channel.error);
}

static void take_exec_message(void *context, const char *data, size_t len)
{
    struct stream *self = context;
    struct buf *lanes[] = {NULL, &self->channel.out, &self->held_err, &self->verdict};

    if (len && data[0] >= EXEC_OUT && data[0] <= EXEC_STATUS)
        buf_add(lanes[(int)data[0]], data + 1, len - 1);
}

static void open_exec(struct stream *self, const char *protocols)
{
    struct arena *arena = self->arena;
    const struct kube_exec *exec = &self->exec;
    scoped(buf) struct buf path = {0};
    struct strs argv = {0};

    if (self->framed)
        strs_extend(arena, &argv, WORDS("/bin/sh", "-c", unframe, "sh"));
    strs_extend(arena, &argv, exec->argv);
    buf_printf(&path, "%s/exec?container=%s&stdout=true&%s=true%s",
               kube_path(arena, self->kube, &kube_pods, exec->pod),
               text_url_encode(arena, exec->container), exec->terminal ? "tty" : "stderr",
               exec->has_input ? "&stdin=true" : "");
    vec_each (word, &argv)
        buf_printf(&path, "&command=%s", text_url_encode(arena, *word));
    open_socket(self, path.data, protocols, take_exec_message);
}

static bool must_end_input(const struct kube_exec *exec)
{
    return exec->has_input && !exec->terminal;
}

/* NULL until all of it has come. */
static const json_t *status_of(struct stream *self)
{
    scoped(err) struct err incomplete = {0};

    if (!self->verdict.len)
        return NULL;
    return json_parse(self->arena, self->verdict.data, self->verdict.len, &incomplete);
}

static void read_exit_status(struct stream *self)
{
    struct channel *channel = &self->channel;
    const json_t *status = status_of(self);
    const json_t *cause = json_where(json_at(status, "details", "causes"), "reason", "ExitCode");

    if (!status)
        err_set(&channel->error, ERR_UNAVAILABLE,
                "the connection was lost before the command had ended");
    else if (cause)
        channel->exit_code = (int)(json_int(cause, 1, "message") & 0xff);
    else if (!text_is(json_text(status, "status"), "Success"))
        err_fail(&channel->error, "%s", text_or(json_text(status, "message"), "it failed"));
}

static void conclude_exec(struct stream *self)
{
    int status = self->socket->call.status;

    /* These are how servers turn a protocol down, before they have started anything. */
    if (must_end_input(&self->exec) && !self->framed && (status == 400 || status == 403)) {
        self->framed = true;
        open_exec(self, V4);
        return;
    }
    buf_move(&self->channel.err, &self->held_err);
    finish(self);
    if (self->socket->protocol)
        read_exit_status(self);
}

static bool send_size(struct stream *self)
{
    scoped(buf) struct buf text = {0};

    if (!self->socket->protocol || !memcmp(&self->size, &self->channel.size, sizeof self->size))
        return false;
    self->size = self->channel.size;
    buf_printf(&text, "{\"Width\":%d,\"Height\":%d}", self->size.ws_col, self->size.ws_row);
    send_in_lane(self, EXEC_RESIZE, text.data, text.len);
    return true;
}

static void pass_err_on(struct stream *self)
{
    struct channel *channel = &self->channel;
    struct buf *held = &self->held_err;
    size_t len = self->exec.enough ? marker_take(held, self->exec.enough, &channel->input_refused)
                                   : held->len;

    buf_add(&channel->err, held->data, len);
    buf_consume(held, len);
    if (channel->input_refused) {
        buf_truncate(&channel->input, 0);
        channel->input_ends = true;
    }
}

static bool step_exec(struct channel *channel)
{
    struct stream *self = container_of(channel, struct stream, channel);
    bool moved = websocket_step(self->socket, channel);

    pass_err_on(self);
    /* The status comes last, so there is no need to wait for the server to close. */
    if (self->socket->call.done || status_of(self)) {
        conclude_exec(self);
        return true;
    }
    if (send_size(self) || send_input(self))
        return true;
    if (!must_end_input(&self->exec) || !reaches_input_end(self))
        return moved;
    if (self->framed)
        send_in_lane(self, EXEC_IN, "", 0);
    else
        send_in_lane(self, EXEC_CLOSE, &(char){EXEC_IN}, 1);
    return true;
}

struct channel *kube_exec(struct arena *arena, struct kube *kube, const struct kube_exec *exec)
{
    struct stream *self = new_stream(arena, kube, step_exec);
    struct strs argv = {0};

    for (const char *const *word = exec->argv; *word; word++)
        vec_push(arena, &argv, arena_strdup(arena, *word));
    self->exec = *exec;
    self->exec.argv = argv.items;
    if (exec->terminal)
        self->channel.size = *exec->terminal;
    open_exec(self, must_end_input(exec) ? V5 : V5 ", " V4);
    return &self->channel;
}

static void take_forward_message(void *context, const char *data, size_t len)
{
    struct stream *self = context;
    size_t lane = len ? (unsigned char)data[0] : FORWARD_LANES;

    if (lane >= FORWARD_LANES)
        return;

    /* Each lane starts with the number of its port. */
    size_t skip = MIN(len - 1, sizeof(uint16_t) - self->skipped[lane]);

    self->skipped[lane] += skip;
    buf_add(lane == FORWARD_DATA ? &self->channel.out : &self->verdict, data + 1 + skip,
            len - 1 - skip);
}

static void conclude_forward(struct stream *self)
{
    finish(self);
    if (strstr(buf_text(&self->verdict), "connection refused"))
        err_fail(&self->channel.error, "Connection refused");
    else if (self->verdict.len)
        err_fail(&self->channel.error, "%s", self->verdict.data);
    else if (self->socket->call.error.kind)
        err_copy(&self->channel.error, &self->socket->call.error);
}

static bool step_forward(struct channel *channel)
{
    struct stream *self = container_of(channel, struct stream, channel);
    bool moved = websocket_step(self->socket, channel);

    moved |= send_input(self) || reaches_input_end(self);
    if (moved || channel_is_full(channel) || !websocket_is_ready(self->socket))
        self->last_heard = clock_steady();

    int64_t deadline = self->input_ended ? self->last_heard + FORWARD_LINGER : NEVER;

    channel->due = MIN(channel->due, deadline);
    if (self->socket->call.done || clock_steady() >= deadline)
        conclude_forward(self);
    return moved;
}

struct channel *kube_forward(struct arena *arena, struct kube *kube, const char *pod, int port)
{
    struct stream *self = new_stream(arena, kube, step_forward);
    const char *path = kube_path(arena, kube, &kube_pods, pod);

    open_socket(self, arena_printf(arena, "%s/portforward?ports=%d", path, port), V4,
                take_forward_message);
    return &self->channel;
}
