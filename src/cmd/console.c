#include "cmd/console.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_WIDTH 20
#define BAR_INTERVAL 100

static const char *prefix = "";
static bool assumes_yes;
static int64_t bar_drawn; /* 0 while there is none */

static bool on_terminal(void)
{
    return isatty(STDERR_FILENO) && !text_is(text_env("TERM"), "dumb");
}

static void clear_bar(void)
{
    if (bar_drawn)
        fputs("\r\033[K", stderr);
    bar_drawn = 0;
}

static void print_line(const char *label, const char *colour, const char *text)
{
    scoped(arena) struct arena arena = {0};

    clear_bar();
    fflush(stdout);
    if (*label && on_terminal() && !text_env("NO_COLOR"))
        label = arena_printf(&arena, "\033[%sm%s\033[0m", colour, label);
    fprintf(stderr, "%s%s\n", label, text_printable(&arena, text));
}

static void say(struct report *report, enum report_level level, const char *text)
{
    (void)report;
    clear_bar();
    fflush(stdout);
    fputs(prefix, stderr);
    print_line(level == REPORT_WARNING ? "warning: " : "", "33", text);
}

static void progress(struct report *report, const char *label, uint64_t done, uint64_t total)
{
    scoped(arena) struct arena arena = {0};
    int filled = total ? (int)(MIN(done, total) * BAR_WIDTH / total) : 0;

    (void)report;
    if (!label)
        clear_bar();
    if (!label || clock_steady() - bar_drawn < BAR_INTERVAL || !on_terminal())
        return;
    bar_drawn = clock_steady();
    if (total)
        fprintf(stderr, "\r%s [%-*.*s] %s of %s\033[K", label, BAR_WIDTH, filled,
                "####################", text_size(&arena, done), text_size(&arena, total));
    else
        fprintf(stderr, "\r%s %s\033[K", label, done ? text_size(&arena, done) : "");
}

static int confirm(struct report *report, const char *question, struct err *err)
{
    scoped(arena) struct arena arena = {0};
    char answer[64] = "";

    (void)report;
    if (assumes_yes)
        return 0;
    if (!isatty(STDIN_FILENO)) {
        err_fail(err, "no terminal to ask on: %s", question);
        return err_hint(err, "add --yes to agree");
    }
    clear_bar();
    fflush(stdout);
    fprintf(stderr, "%s%s [y/N] ", prefix, text_printable(&arena, question));
    if (!fgets(answer, sizeof answer, stdin))
        fputc('\n', stderr);
    if (text_among(text_lower(&arena, text_trim(&arena, answer)), WORDS("y", "yes")))
        return 0;
    return err_fail(err, "stopped: the answer was not yes");
}

struct report *console_report(bool assume_yes)
{
    static struct report report = {.say = say, .progress = progress, .confirm = confirm};

    assumes_yes = assume_yes;
    return &report;
}

void console_set_prefix(const char *text)
{
    prefix = text_or(text, "");
}

void console_error(const struct err *err)
{
    print_line("muster: ", "1;31", text_or(err->message, "failed"));
    if (err->hint)
        print_line("hint: ", "36", err->hint);
}

void console_print_json(const json_t *value)
{
    scoped(arena) struct arena arena = {0};

    puts(json_pretty(&arena, value));
}

int console_width(void)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        return 0;
    return size.ws_col ? size.ws_col : 80;
}
