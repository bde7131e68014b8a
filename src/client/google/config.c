#include "client/google/config.h"

#include "base/fs.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define GOOGLE_DOMAIN "googleapis.com"

static int parse_properties(struct arena *arena, const char *path, const char *text,
                            json_t *properties, struct err *err)
{
    struct strs lines = strs_split(arena, text, '\n');
    const char *section = NULL;

    for (size_t i = 0; i < lines.len; i++) {
        char *line = text_trim(arena, lines.items[i]), *separator = strpbrk(line, "=:");

        if (!*line || strchr("#;", *line))
            continue;
        if (*line == '[' && text_ends(line, "]")) {
            section = text_cut(arena, line + 1, ']', NULL);
        } else if (section && separator) {
            *separator = '\0';
            const char *name = text_lower(arena, text_trim(arena, line));

            json_put_text(properties, text_trim(arena, separator + 1),
                          arena_printf(arena, "%s/%s", section, name));
        } else if (!section || !isspace((unsigned char)*lines.items[i])) {
            err_fail(err, "%s:%zu: expected [SECTION], or NAME = VALUE under one", path, i + 1);
            return err_hint(err, "this is gcloud's configuration: mend or remove that line");
        }
    }
    return 0;
}

static int read_properties(struct arena *arena, struct gcloud_config *config, struct err *err)
{
    const char *name = text_env("CLOUDSDK_ACTIVE_CONFIG_NAME");
    const char *pointer = path_join(arena, config->dir, "active_config");

    if (!name && fs_exists(pointer) && !(name = fs_read_text(arena, pointer, err)))
        return -1;
    name = text_or(text_trim(arena, text_or(name, "")), "default");

    const char *path = arena_printf(arena, "%s/configurations/config_%s", config->dir, name);

    if (!fs_exists(path))
        return 0;

    const char *text = fs_read_text(arena, path, err);

    return text ? parse_properties(arena, path, text, config->properties, err) : -1;
}

static const char *proxy_url(struct arena *arena, const struct gcloud_config *config)
{
    const char *type = gcloud_property(config, "proxy/type");
    const char *address = gcloud_property(config, "proxy/address");
    const char *port = gcloud_property(config, "proxy/port");
    const char *user = gcloud_property(config, "proxy/username");
    const char *password = text_or(gcloud_property(config, "proxy/password"), "");
    const char *login = "";

    if (!type || !address || !port)
        return NULL;
    if (user)
        login = arena_printf(arena, "%s:%s@", text_url_encode(arena, user),
                             text_url_encode(arena, password));
    if (text_is(type, "socks5"))
        type = "socks5h"; /* gcloud has the proxy resolve names */
    return arena_printf(arena, "%s://%s%s:%s", text_starts(type, "socks") ? type : "http", login,
                        address, port);
}

int gcloud_config_load(struct arena *arena, struct gcloud_config *config, struct err *err)
{
    config->dir = text_or(text_env("CLOUDSDK_CONFIG"), path_home(arena, ".config/gcloud"));
    config->properties = json_own(arena, json_object());
    if (read_properties(arena, config, err) < 0)
        return -1;
    config->route = (struct http_route){
        .ca_file = gcloud_property(config, "core/custom_ca_certs_file"),
        .proxy = proxy_url(arena, config),
    };
    return 0;
}

const char *gcloud_property(const struct gcloud_config *config, const char *name)
{
    scoped(arena) struct arena arena = {0};
    char *variable = arena_printf(&arena, "CLOUDSDK_%s", name);

    for (char *c = variable; *c; c++)
        *c = *c == '/' ? '_' : (char)toupper((unsigned char)*c);

    /* An empty variable unsets the property. */
    const char *value = getenv(variable);

    return text_or(value ? value : json_text(config->properties, name), NULL);
}

char *google_url(struct arena *arena, const char *api, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *path = arena_vprintf(arena, format, args);
    va_end(args);
    return arena_printf(arena, "https://%s." GOOGLE_DOMAIN "/%s", api, path);
}

/* The first label of a Google URL's host, or NULL. Sets *path to what follows the host's slash. */
static const char *split_url(struct arena *arena, const char *url, const char **path)
{
    const char *rest = text_or(text_after(url, "https://"), "");
    size_t len = strcspn(rest, "./");

    *path = text_after(rest + len, "." GOOGLE_DOMAIN "/");
    return *path ? arena_strndup(arena, rest, len) : NULL;
}

const char *google_url_api(struct arena *arena, const char *url)
{
    const char *path, *label = split_url(arena, url, &path);
    const char *dash = label ? strrchr(label, '-') : NULL; /* as in us-east5-aiplatform */

    return dash ? dash + 1 : label;
}

char *google_name_part(struct arena *arena, const char *name, const char *collection)
{
    const char *mark = arena_printf(arena, "/%s/", collection);
    const char *found = strstr(arena_printf(arena, "/%s", text_or(name, "")), mark);

    if (!found)
        return NULL;
    found += strlen(mark);

    /* A colon starts a verb, except in a project of a domain: example.com:name. */
    size_t len = strcspn(found, "/?:");

    if (found[len] == ':' && memchr(found, '.', len))
        len += 1 + strcspn(found + len + 1, "/?:");
    return arena_strndup(arena, found, len);
}

const char *gcloud_endpoint(struct arena *arena, const struct gcloud_config *config,
                            const char *url)
{
    const char *path, *label = split_url(arena, url, &path), *api = google_url_api(arena, url);

    if (!label)
        return url;

    const char *base =
        gcloud_property(config, arena_printf(arena, "api_endpoint_overrides/%s", api));

    if (!base)
        return arena_printf(arena, "https://%s.%s/%s", label,
                            text_or(gcloud_property(config, "core/universe_domain"), GOOGLE_DOMAIN),
                            path);
    if (!text_ends(base, "/"))
        base = arena_printf(arena, "%s/", base);

    /* The overrides of Compute and Storage include the start of their paths. */
    const char *start = arena_printf(arena, "%s/v1/", api);
    size_t len = strlen(base);

    if (text_among(api, WORDS("compute", "storage")) && text_ends(base, start))
        len -= strlen(start);
    return arena_printf(arena, "%.*s%s", (int)len, base, path);
}
