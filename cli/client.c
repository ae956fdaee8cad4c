#include "cli/client.h"

#include "lib/base/buffer.h"
#include "lib/varlink/members.h"

#define READ_MIN (256 << 10)

struct client {
    int fd;
    struct buffer input;
    size_t start, searched; /* the next reply begins at `start`, and has no end before `searched` */
    int error;              /* why no more can be read */
};

int client_connect(struct client **client, struct reason *reason)
{
    const char *path = getenv("PERFD_SOCKET");
    if (!path || !*path)
        path = VARLINK_DEFAULT_SOCKET;
    struct sockaddr_un address;
    int r = varlink_address(path, &address, reason);
    if (r < 0)
        return r;

    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0) {
        r = negative_errno();
        if (r == -ENOENT || r == -ECONNREFUSED)
            return reason_set(reason, r,
                              "perfd is not running on %s: start it with \"systemctl start perfd\", or name "
                              "its socket with --socket",
                              path);
        if (r == -EACCES)
            return reason_set(reason, r,
                              "no permission to use %s: use sudo, or join the group " VARLINK_GROUP, path);
        return reason_set(reason, r, "cannot connect to %s: %m", path);
    }
    struct client *made = calloc(1, sizeof *made);
    if (!made)
        return reason_set(reason, -ENOMEM, "%m");
    made->fd = take_fd(&fd);
    *client = made;
    return 0;
}

void client_free(struct client *client)
{
    if (!client)
        return;
    close(client->fd);
    buffer_release(&client->input);
    free(client);
}

int client_fd(const struct client *client)
{
    return client->fd;
}

static int send_all(int fd, const struct buffer *text, const int *fds, size_t n_fds)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(VARLINK_FDS_MAX * sizeof(int))] = {0};
    struct iovec rest = {text->data, text->size};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    if (n_fds > 0) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
        struct cmsghdr header = {
            .cmsg_len = CMSG_LEN(n_fds * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control, &header, sizeof header);
        memcpy(control + CMSG_LEN(0), fds, n_fds * sizeof(int));
    }
    while (rest.iov_len > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return negative_errno();
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
        message.msg_controllen = 0;
    }
    return 0;
}

int client_send(struct client *client, const struct client_request *request, struct reason *reason)
{
    AUTO(json_object_putp) struct json_object *parameters = request->parameters;
    if (request->n_fds > VARLINK_FDS_MAX)
        return reason_set(reason, -E2BIG, "a request can pass at most %d files", VARLINK_FDS_MAX);
    const char *json = parameters ? json_object_to_json_string_ext(parameters, VARLINK_JSON_FLAGS) : "{}";
    AUTO(buffer_release) struct buffer text = {.failed = !json};
    buffer_printf(&text, "{\"method\":\"%s\",%s\"parameters\":%s}", request->method,
                  request->more ? "\"more\":true," : "", json ?: "");
    buffer_add_char(&text, '\0');
    int r = text.failed ? -ENOMEM : send_all(client->fd, &text, request->fds, request->n_fds);
    /* A daemon that refuses the connection says why before it closes: the next receive finds that. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return reason_set(reason, r, "cannot send the request: %m");
    return 0;
}

/* Reads until a reply is complete, which leaves `searched` at its NUL, or until there is an error. */
static bool fill(struct client *client, int flags)
{
    struct buffer *input = &client->input;
    for (;;) {
        if (client->searched < input->size) {
            const char *nul = memchr(input->data + client->searched, 0, input->size - client->searched);
            client->searched = nul ? (size_t)(nul - input->data) : input->size;
            if (nul)
                return true;
        }
        if (client->error)
            return false;
        if (client->start > 0) {
            memmove(input->data, input->data + client->start, input->size -= client->start);
            client->searched -= client->start;
            client->start = 0;
        }
        char *room = buffer_reserve(input, READ_MIN);
        ssize_t size = room ? TEMP_FAILURE_RETRY(recv(client->fd, room, READ_MIN, flags)) : -1;
        if (size > 0)
            input->size += (size_t)size;
        else if (size < 0 && errno == EAGAIN && flags)
            return false;
        else
            client->error = size == 0 ? -ECONNRESET : negative_errno();
    }
}

bool client_ready(struct client *client)
{
    return fill(client, MSG_DONTWAIT) || client->error;
}

static int explain_error(const char *text, struct reason *reason)
{
    AUTO(json_object_putp) struct json_object *reply = json_tokener_parse(text);
    struct json_object *parameters = json_object_object_get(reply, "parameters");
    const char *error = member_text(reply, "error"), *message = member_text(parameters, "message");
    if (!*error)
        return reason_set(reason, -EBADMSG, "the reply is not perfd's: is this the right socket?");
    if (*message) {
        int number = member_int(parameters, "errno");
        return reason_set(reason, number > 0 ? -number : -EIO, "%s", message);
    }
    if (strcmp(error, "org.varlink.service.PermissionDenied") == 0)
        return reason_set(reason, -EPERM, "no permission: use sudo, or join perfd's admin group");
    if (strcmp(error, "org.varlink.service.InvalidParameter") == 0)
        return reason_set(reason, -EINVAL, "perfd does not accept the parameter \"%s\"",
                          member_text(parameters, "parameter"));
    if (strstr(error, "org.varlink.service.Method") || strstr(error, "org.varlink.service.Interface"))
        return reason_set(reason, -EOPNOTSUPP, "the running perfd lacks %s%s: restart it if it was upgraded",
                          member_text(parameters, "interface"), member_text(parameters, "method"));
    return reason_set(reason, -EIO, "%s %s", error,
                      json_object_to_json_string_ext(parameters, VARLINK_JSON_FLAGS));
}

int client_receive_raw(struct client *client, const char **parameters, size_t *size, struct reason *reason)
{
    if (!fill(client, 0))
        return client->error == -ECONNRESET
                   ? reason_set(reason, -ECONNRESET,
                                "perfd closed the connection: see \"journalctl -u perfd\"")
                   : reason_set(reason, client->error < 0 ? client->error : -EAGAIN,
                                "cannot read the reply: %m");
    char *text = client->input.data + client->start, *end = client->input.data + client->searched;
    client->start = ++client->searched;

    bool continues = strncmp(text, VARLINK_CONTINUES, strlen(VARLINK_CONTINUES)) == 0;
    if ((!continues && strncmp(text, VARLINK_LAST, strlen(VARLINK_LAST)) != 0) || end[-1] != '}')
        return explain_error(text, reason);
    *--end = '\0';
    *parameters = text + strlen(continues ? VARLINK_CONTINUES : VARLINK_LAST);
    *size = (size_t)(end - *parameters);
    return continues;
}

int client_receive(struct client *client, struct json_object **parameters, struct reason *reason)
{
    const char *text = NULL;
    size_t size;
    int r = client_receive_raw(client, &text, &size, reason);
    if (r < 0 || !parameters)
        return r;
    AUTO(json_object_putp) struct json_object *parsed = json_tokener_parse(text);
    if (!json_object_is_type(parsed, json_type_object))
        return reason_set(reason, -EBADMSG, "perfd's reply is not a JSON object");
    *parameters = TAKE(parsed);
    return r;
}

int client_call(struct client *client, const char *method, struct json_object *parameters,
                struct json_object **reply, struct reason *reason)
{
    int r = client_send(client, &(struct client_request){method, parameters}, reason);
    return r < 0 ? r : client_receive(client, reply, reason);
}

int client_ask(const char *method, struct json_object *parameters, struct json_object **reply,
               struct reason *reason)
{
    AUTO(client_freep) struct client *client = NULL;
    int r = client_connect(&client, reason);
    if (r < 0) {
        json_object_put(parameters);
        return r;
    }
    return client_call(client, method, parameters, reply, reason);
}
