/* The table of interfaces: finds a call's handler, and answers introspection. */

#include "daemon/log.h"
#include "daemon/socket/internal.h"
#include "lib/base/text.h"
#include "lib/varlink/idl.h"
#include "lib/varlink/members.h"

struct served {
    const struct interface *interface;
    struct idl *idl;
    void *context;
};

static void served_free(void *value)
{
    struct served *served = value;
    idl_free(served->idl);
    free(served);
}

static int parse_interface(const struct interface *interface, struct idl **idl, struct reason *reason)
{
    int r = idl_parse(interface->description, idl, reason);
    if (r < 0)
        return r;
    if (strcmp(idl_interface_name(*idl), interface->name) != 0)
        return reason_set(reason, -EINVAL, "the description is that of %s", idl_interface_name(*idl));
    for (const struct method *method = interface->methods; method->name; method++)
        if (!idl_has_method(*idl, method->name))
            return reason_set(reason, -EINVAL, "the description lacks the method %s", method->name);
    return 0;
}

int server_add_interface(struct server *server, const struct interface *interface, void *context)
{
    if (map_get(&server->interfaces, interface->name, strlen(interface->name)))
        return -EEXIST;
    struct served *served = calloc(1, sizeof *served);
    if (!served)
        return -ENOMEM;
    *served = (struct served){.interface = interface, .context = context};

    struct reason reason;
    int r = parse_interface(interface, &served->idl, &reason);
    if (r < 0)
        log_error("cannot serve %s: %s", interface->name, reason.text);
    else
        r = map_put(&server->interfaces, interface->name, strlen(interface->name), served);
    if (r < 0)
        served_free(served);
    return r;
}

void dispatch_call(struct server *server, struct call *call)
{
    const char *name = call->request.method, *dot = strrchr(name, '.');
    if (!dot) {
        call_service_error(call, "MethodNotFound", "method", name);
        return;
    }
    const struct served *served = map_get(&server->interfaces, name, (size_t)(dot - name));
    if (!served) {
        AUTO(freep) char *interface = strndup(name, (size_t)(dot - name));
        call_service_error(call, "InterfaceNotFound", "interface", interface ?: name);
        return;
    }
    const struct method *method = served->interface->methods;
    while (method->name && strcmp(method->name, dot + 1) != 0)
        method++;

    const char *invalid;
    if (!method->name)
        call_service_error(call,
                           idl_has_method(served->idl, dot + 1) ? "MethodNotImplemented" : "MethodNotFound",
                           "method", name);
    else if (method->admin && !call_is_admin(call))
        call_error(call, "org.varlink.service.PermissionDenied", NULL);
    else if ((invalid = idl_check(served->idl, method->name, call->request.parameters)))
        call_service_error(call, "InvalidParameter", "parameter", invalid);
    else
        method->handle(call, call->request.parameters, served->context);
}

static void get_info(struct call *call, struct json_object *parameters, void *context)
{
    const struct server *server = context;
    struct buffer *out = call_begin_reply(call, REPLY_LAST);
    buffer_add_text(out, "{\"vendor\":\"perfd\",\"product\":\"perfd\",\"version\":\"" PACKAGE_VERSION "\","
                         "\"url\":\"man:perfd(8)\",\"interfaces\":[");
    for (const struct map_entry *entry = server->interfaces.head; entry; entry = map_next(entry)) {
        const struct served *served = map_value(entry);
        text_add_json(out, served->interface->name);
        buffer_add_text(out, map_next(entry) ? "," : "]}");
    }
    call_end_reply(call);
}

static void get_description(struct call *call, struct json_object *parameters, void *context)
{
    const struct server *server = context;
    const char *name = member_string(parameters, "interface");
    const struct served *served = map_get(&server->interfaces, name, strlen(name));
    if (!served) {
        call_service_error(call, "InterfaceNotFound", "interface", name);
        return;
    }
    struct buffer *out = call_begin_reply(call, REPLY_LAST);
    buffer_add_text(out, "{\"description\":");
    text_add_json(out, served->interface->description);
    buffer_add_char(out, '}');
    call_end_reply(call);
}

int dispatch_start(struct server *server)
{
    static const struct method methods[] = {
        {"GetInfo", get_info},
        {"GetInterfaceDescription", get_description},
        {0},
    };
    static const struct interface service = {
        "org.varlink.service",
        "# What every Varlink service offers.\n"
        "interface org.varlink.service\n\n"
        "method GetInfo() -> (vendor: string, product: string, version: string, url: string, "
        "interfaces: []string)\n\n"
        "method GetInterfaceDescription(interface: string) -> (description: string)\n\n"
        "error InterfaceNotFound (interface: string)\n"
        "error MethodNotFound (method: string)\n"
        "error MethodNotImplemented (method: string)\n"
        "error InvalidParameter (parameter: string)\n"
        "error PermissionDenied ()\n"
        "error ExpectedMore ()\n",
        methods,
    };
    return server_add_interface(server, &service, server);
}

void dispatch_stop(struct server *server)
{
    map_clear(&server->interfaces, served_free);
}
