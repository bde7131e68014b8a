#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

bool text_is(const char *text, const char *other)
{
    return text && other && strcmp(text, other) == 0;
}

bool text_starts(const char *text, const char *prefix)
{
    return text_after(text, prefix) != NULL;
}

bool text_ends(const char *text, const char *suffix)
{
    return text && strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);

    return text && strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

const char *text_or(const char *text, const char *fallback)
{
    return text && *text ? text : fallback;
}

bool text_among(const char *text, const char *const *words)
{
    for (; words && *words; words++) {
        if (text_is(text, *words))
            return true;
    }
    return false;
}

bool text_mentions_any(const char *text, const char *const *phrases)
{
    for (; text && *phrases; phrases++) {
        if (strcasestr(text, *phrases))
            return true;
    }
    return false;
}

bool text_made_of(const char *text, const char *allowed)
{
    return text && *text && !text[strspn(text, allowed)];
}

const char *text_env(const char *name)
{
    return text_or(getenv(name), NULL);
}

char *text_trim(struct arena *arena, const char *text)
{
    while (isspace((unsigned char)*text))
        text++;

    size_t len = strlen(text);

    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return arena_strndup(arena, text, len);
}

static char *recase(struct arena *arena, const char *text, int (*convert)(int))
{
    char *copy = arena_strdup(arena, text);

    for (char *c = copy; *c; c++)
        *c = (char)convert((unsigned char)*c);
    return copy;
}

char *text_lower(struct arena *arena, const char *text)
{
    return recase(arena, text, tolower);
}

char *text_upper(struct arena *arena, const char *text)
{
    return recase(arena, text, toupper);
}

char *text_swap(struct arena *arena, const char *text, char from, char to)
{
    char *copy = arena_strdup(arena, text);

    for (char *at = copy; *at; at++) {
        if (*at == from)
            *at = to;
    }
    return copy;
}

char *text_cut(struct arena *arena, const char *text, char separator, const char **rest)
{
    const char *at = strchr(text, separator);

    if (rest)
        *rest = at ? at + 1 : NULL;
    return arena_strndup(arena, text, at ? (size_t)(at - text) : strlen(text));
}

bool text_to_int(const char *text, int64_t *value)
{
    char *end;

    if (!text || !isdigit((unsigned char)text[*text == '-']))
        return false;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && *end == '\0';
}

int text_int_or(const char *text, int fallback)
{
    int64_t value;

    return text_to_int(text, &value) && value >= INT_MIN && value <= INT_MAX ? (int)value
                                                                             : fallback;
}

const char *text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

char *text_size(struct arena *arena, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < ARRAY_LEN(units); unit++)
        size /= 1024;
    return arena_printf(arena, "%.*f %s", unit ? 1 : 0, size, units[unit]);
}

size_t utf8_char_len(const char *text, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    if (bytes[0] < 0x80)
        return 1;

    size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t code = bytes[0] & (0x7fU >> len);

    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || len > available)
        return 0;
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    return code < smallest[len] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : len;
}

bool utf8_valid(const char *text, size_t len)
{
    for (size_t at = 0, step; at < len; at += step) {
        if (!(step = utf8_char_len(text + at, len - at)))
            return false;
    }
    return true;
}

size_t utf8_span(const char *text)
{
    size_t at = 0;

    for (size_t step; text[at] && (step = utf8_char_len(text + at, 4));)
        at += step;
    return at;
}

size_t utf8_width(const char *text)
{
    size_t width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

char *text_printable(struct arena *arena, const char *text)
{
    scoped(buf) struct buf out = {0};

    for (const char *end = text + strlen(text); text < end;) {
        unsigned char c = (unsigned char)*text;
        size_t len = utf8_char_len(text, (size_t)(end - text));
        bool c1_control = len == 2 && c == 0xc2 && (unsigned char)text[1] < 0xa0;

        if (len && c >= ' ' && c != 0x7f && !c1_control) {
            buf_add(&out, text, len);
            text += len;
            continue;
        }
        if (c == '\n' || c == '\r' || c == '\t')
            buf_puts(&out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else
            buf_printf(&out, "\\x%02x", c);
        text++;
    }
    return buf_copy(arena, &out);
}

static bool is_plain(char c, const char *also)
{
    return isalnum((unsigned char)c) || strchr(also, c);
}

char *text_shell_quote(struct arena *arena, const char *word)
{
    scoped(buf) struct buf out = {0};
    bool plain = *word != '\0';

    for (const char *c = word; *c; c++) {
        plain = plain && is_plain(*c, "_-+,./:@%");
        if (*c == '\'')
            buf_puts(&out, "'\\''");
        else
            buf_putc(&out, *c);
    }
    return arena_printf(arena, plain ? "%s" : "'%s'", buf_text(&out));
}

char *text_shell_join(struct arena *arena, const struct strs *words)
{
    struct strs quoted = {0};

    vec_each (word, words)
        vec_push(arena, &quoted, text_shell_quote(arena, *word));
    return strs_join(arena, &quoted, " ");
}

/* Returns where the word ends, or NULL if it never does. */
static const char *read_shell_word(const char *text, struct buf *word)
{
    char quote = 0;

    for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
        if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\$`", text[1]))))
            buf_putc(word, *++text);
        else if (*text == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *text))
            quote = *text;
        else
            buf_putc(word, *text);
    }
    return quote ? NULL : text;
}

bool text_shell_split(struct arena *arena, const char *text, struct strs *words)
{
    while (*(text += strspn(text, " \t\n\r\f\v"))) {
        scoped(buf) struct buf word = {0};

        text = read_shell_word(text, &word);
        if (!text)
            return false;
        vec_push(arena, words, buf_copy(arena, &word));
    }
    return true;
}

char *text_url_encode(struct arena *arena, const char *text)
{
    scoped(buf) struct buf out = {0};

    for (; *text; text++) {
        if (is_plain(*text, "-._~"))
            buf_putc(&out, *text);
        else
            buf_printf(&out, "%%%02X", (unsigned char)*text);
    }
    return buf_copy(arena, &out);
}

#define NAME_LEN_MAX 63

static bool same_letter(char a, char b)
{
    return tolower(a == '_' ? '-' : (unsigned char)a) == tolower(b == '_' ? '-' : (unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count as one edit. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[NAME_LEN_MAX + 1][NAME_LEN_MAX + 1];

    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

const char *text_nearest(const char *typed, const struct strs *candidates)
{
    size_t len = strlen(typed), best = 2 + len / 5;
    const char *nearest = NULL, *containing = NULL;

    vec_each (candidate, candidates) {
        if (len > NAME_LEN_MAX || strlen(*candidate) > NAME_LEN_MAX)
            continue;

        size_t distance = edit_distance(typed, len, *candidate, strlen(*candidate));

        if (distance < best) {
            best = distance;
            nearest = *candidate;
        }
        if (!containing && len >= 3 && strstr(*candidate, typed))
            containing = *candidate;
    }
    return nearest ? nearest : containing;
}

void text_wrap(struct buf *out, const char *text, int indent, int width)
{
    for (int column = indent; *text;) {
        int len = (int)strcspn(text, " \n");

        if (column > indent && column + 1 + len > width) {
            buf_printf(out, "\n%*s", indent, "");
            column = indent;
        }
        buf_printf(out, "%s%.*s", column > indent ? " " : "", len, text);
        column += len + (column > indent);
        text += len;
        if (*text == '\n') {
            buf_putc(out, '\n');
            column = indent;
        }
        text += *text != '\0';
    }
    buf_putc(out, '\n');
}
