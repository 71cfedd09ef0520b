#include "common/net/address.h"

#include <string.h>

#include "common/base/quantity.h"

static void describe(struct address *address)
{
    bool bracketed = strchr(address->host, ':');
    snprintf(address->text, sizeof address->text, "%s%s%s:%u", bracketed ? "[" : "", address->host,
             bracketed ? "]" : "", address->port);
}

/* Finds the host and what follows it. Two colons outside brackets are a bare IPv6 address. */
static const char *split(const char *text, const char **host, size_t *length)
{
    if (*text == '[') {
        *host = text + 1;
        *length = strcspn(*host, "]");
        return (*host)[*length] ? *host + *length + 1 : NULL;
    }
    *host = text;
    *length = strchr(text, ':') == strrchr(text, ':') ? strcspn(text, ":") : strlen(text);
    return text + *length;
}

static bool is_host(const char *host)
{
    struct in6_addr number;
    if (strchr(host, ':'))
        return uv_inet_pton(AF_INET6, host, &number) == 0;
    return !host[strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_")];
}

bool address_parse(const char *text, void *field, struct error *error)
{
    struct address address = {0};
    const char *host;
    size_t length;
    const char *rest = split(text, &host, &length);
    bool shaped = *text && rest && (!*rest || *rest == ':') && length <= LIMIT_HOST_BYTES;
    if (shaped)
        memcpy(address.host, host, length);
    if (!shaped || !is_host(address.host))
        return FAIL_WRONG_CALL(
            error, "'%s' is not an address; write HOST, HOST:PORT or [IPV6]:PORT", text);

    uint64_t port = DEFAULT_PORT;
    if (*rest && !quantity_parse_number(rest + 1, UINT16_MAX, &port, error))
        return FAIL_WRONG_CALL(error, "the port in '%s' is not a number up to %d", text,
                               UINT16_MAX);
    address.port = port;
    describe(&address);
    *(struct address *)field = address;
    return true;
}

void address_from_socket(struct address *address, const struct sockaddr *socket_address)
{
    *address = (struct address){0};
    if (socket_address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)socket_address;
        if (IN6_IS_ADDR_V4MAPPED(&six->sin6_addr))
            uv_inet_ntop(AF_INET, &six->sin6_addr.s6_addr[12], address->host, sizeof address->host);
        else
            uv_ip6_name(six, address->host, sizeof address->host);
        address->port = ntohs(six->sin6_port);
    } else if (socket_address->sa_family == AF_INET) {
        const struct sockaddr_in *four = (const struct sockaddr_in *)socket_address;
        uv_ip4_name(four, address->host, sizeof address->host);
        address->port = ntohs(four->sin_port);
    }
    describe(address);
}

/* Binds the first address of that family. Returns a libuv status. */
static int bind_family(uv_tcp_t *listener, const struct addrinfo *found, int family)
{
    for (; found; found = found->ai_next)
        if (found->ai_family == family)
            return uv_tcp_bind(listener, found->ai_addr, 0);
    return UV_EAFNOSUPPORT;
}

static int bind_name(uv_tcp_t *listener, const struct address *address)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE};
    uv_getaddrinfo_t lookup;
    const char *host = *address->host ? address->host : NULL;
    int status = uv_getaddrinfo(listener->loop, &lookup, NULL, host, port, &hints);
    if (status)
        return status;

    /* The IPv6 wildcard takes both families. Of a name's addresses, IPv4 is the one most reach. */
    status = bind_family(listener, lookup.addrinfo, host ? AF_INET : AF_INET6);
    if (status == UV_EAFNOSUPPORT)
        status = bind_family(listener, lookup.addrinfo, host ? AF_INET6 : AF_INET);
    uv_freeaddrinfo(lookup.addrinfo);
    return status;
}

bool address_listen(struct address *address, uv_tcp_t *listener, uv_connection_cb on_connection,
                    struct error *error)
{
    struct sockaddr_storage bound;
    int size = sizeof bound;
    int status = bind_name(listener, address);
    if (!status)
        status = uv_listen((uv_stream_t *)listener, SOMAXCONN, on_connection);
    if (!status)
        status = uv_tcp_getsockname(listener, (struct sockaddr *)&bound, &size);
    if (status)
        return FAIL(error, "cannot listen on %s: %s", address->text, uv_strerror(status));
    address_from_socket(address, (struct sockaddr *)&bound);
    return true;
}
