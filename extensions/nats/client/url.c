/* Parses [nats://|tls://][USER[:PASSWORD]@]HOST[:PORT][/PATH], separated by commas. Error messages
 * never quote a URL, which may hold a password. */
#include "extensions/nats/client/url.h"

#include "extensions/cbor/codec.h"

static char *trim_whitespace(char *text) {
    static const char whitespace[] = " \t\r\n";
    text += strspn(text, whitespace);
    for (char *end = text + strlen(text); end > text && strchr(whitespace, end[-1]);) *--end = '\0';
    return text;
}

static char *parse_user(char *text, server_url *url) {
    char *separator = strrchr(text, '@');
    if (!separator) return text;
    *separator = '\0';
    const char *user = strsep(&text, ":");
    url->user = *user ? user : nullptr;
    url->password = text && *text ? text : nullptr;
    return separator + 1;
}

/* Returns nullptr, or what is wrong. */
static const char *parse_host_and_port(char *text, server_url *url) {
    text[strcspn(text, "/")] = '\0';
    bool has_brackets = *text == '[';
    char *host = text + has_brackets, *host_end = host + strcspn(host, has_brackets ? "]" : ":");
    if (host == host_end || (has_brackets && !*host_end)) return "has no host";
    if (host_end - host > MAX_HOST_BYTES) return "has a host of more than 253 bytes";
    const char *suffix = host_end + has_brackets;
    unsigned long port = DEFAULT_PORT;
    if (*suffix) {
        bool is_number = *suffix == ':' && !suffix[1 + strspn(suffix + 1, "0123456789")];
        port = is_number ? strtoul(suffix + 1, nullptr, 10) : 0;
    }
    if (!port || port > UINT16_MAX) return "has an invalid port";
    *host_end = '\0';
    url->host = host;
    url->port = (uint16_t)port;
    return nullptr;
}

static const char *parse_url(char *text, server_url *url, bool *requires_tls) {
    char *scheme_end = strstr(text, "://");
    bool is_tls = !strncasecmp(text, "tls://", strlen("tls://"));
    if (scheme_end && !is_tls && strncasecmp(text, "nats://", strlen("nats://")) != 0)
        return "is neither nats:// nor tls://";
    *requires_tls |= is_tls;
    return parse_host_and_port(parse_user(scheme_end ? scheme_end + 3 : text, url), url);
}

/* Whether an '@' follows before the next scheme does. */
static bool may_continue_password(const char *rest) {
    const char *separator = rest ? strchr(rest, '@') : nullptr;
    return separator && !memmem(rest, (size_t)(separator - rest), "://", 3);
}

cay_status server_list_parse(server_list *list, const char *text) {
    *list = (server_list){};
    if (!text) return cay_proxy_error(CAY_INVALID, "`url` is NULL, and there is no default server");
    list->text = strdup(text);
    if (!list->text) return report_no_memory("`url`");
    for (char *rest = list->text, *next; (next = strsep(&rest, ","));) {
        if (list->count == MAX_SERVER_COUNT)
            return cay_proxy_error(CAY_INVALID, "`url` has more than %d URLs", MAX_SERVER_COUNT);
        server_url *url = &list->urls[list->count++];
        url->may_be_secret = may_continue_password(rest);
        const char *problem = parse_url(trim_whitespace(next), url, &list->requires_tls);
        if (problem) return cay_proxy_error(CAY_INVALID, "URL %zu %s", list->count, problem);
    }
    return CAY_OK;
}

void server_list_free(server_list *list) { free(list->text); }
