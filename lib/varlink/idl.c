#include "lib/varlink/idl.h"

#include <ctype.h>
#include <string.h>

#define NESTING_MAX 32

enum kind {
    KIND_BOOL,
    KIND_INT,
    KIND_FLOAT,
    KIND_STRING,
    KIND_OBJECT,
    KIND_ARRAY,
    KIND_MAP,
    KIND_STRUCT,
    KIND_ENUM,
    KIND_NAMED,
};

/* A type, with the name of the field or declaration that has it. */
struct node {
    enum kind kind;
    bool optional;
    char *name;
    char *type_name;    /* for KIND_NAMED */
    struct node *inner; /* the element type, or the first field or choice */
    struct node *next;
};

struct idl {
    char *name;
    struct node *types, *methods, *errors;
    struct node *results; /* of the methods; kept only to check the names of their types */
};

struct parser {
    const char *at;
    unsigned depth;
    bool out_of_memory;
};

static void nodes_free(struct node *node)
{
    while (node) {
        struct node *next = node->next;
        nodes_free(node->inner);
        free(node->name);
        free(node->type_name);
        free(node);
        node = next;
    }
}

static const struct node *find(const struct node *list, const char *name)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list;
}

static void skip_blanks(struct parser *parser)
{
    while (*(parser->at += strspn(parser->at, " \t\r\n")) == '#')
        parser->at += strcspn(parser->at, "\n");
}

static bool eat(struct parser *parser, const char *token)
{
    skip_blanks(parser);
    size_t size = strlen(token);
    if (strncmp(parser->at, token, size) != 0 ||
        (isalpha(*token) && isalnum((unsigned char)parser->at[size])))
        return false;
    parser->at += size;
    return true;
}

/* A letter, then letters, digits and any of `extra`. */
static char *parse_name(struct parser *parser, const char *extra)
{
    skip_blanks(parser);
    const char *start = parser->at;
    if (!isalpha((unsigned char)*start))
        return NULL;
    while (*parser->at && (isalnum((unsigned char)*parser->at) || strchr(extra, *parser->at)))
        parser->at++;
    char *name = strndup(start, (size_t)(parser->at - start));
    parser->out_of_memory |= !name;
    return name;
}

static struct node *push_node(struct parser *parser, struct node **list)
{
    struct node *node = calloc(1, sizeof *node);
    parser->out_of_memory |= !node;
    if (node) {
        node->next = *list;
        *list = node;
    }
    return node;
}

static struct node *push_named_node(struct parser *parser, struct node **list, const char *extra)
{
    struct node *node = push_node(parser, list);
    return node && (node->name = parse_name(parser, extra)) && !find(node->next, node->name) ? node : NULL;
}

static bool parse_type(struct parser *parser, struct node *node);

/* "(a: int, b: string)" or "(a, b)". */
static bool parse_fields(struct parser *parser, struct node *node)
{
    node->kind = KIND_STRUCT;
    if (!eat(parser, "("))
        return false;
    if (eat(parser, ")"))
        return true;
    do {
        struct node *field = push_named_node(parser, &node->inner, "_");
        if (!field)
            return false;
        enum kind kind = eat(parser, ":") ? KIND_STRUCT : KIND_ENUM;
        if ((field->next && kind != node->kind) || (kind == KIND_STRUCT && !parse_type(parser, field)))
            return false;
        node->kind = kind;
    } while (eat(parser, ","));
    return eat(parser, ")");
}

static bool parse_required_type(struct parser *parser, struct node *node)
{
    static const char *const tokens[] = {
        [KIND_BOOL] = "bool",     [KIND_INT] = "int",  [KIND_FLOAT] = "float",  [KIND_STRING] = "string",
        [KIND_OBJECT] = "object", [KIND_ARRAY] = "[]", [KIND_MAP] = "[string]",
    };
    for (node->kind = 0; node->kind < ARRAY_SIZE(tokens); node->kind++)
        if (eat(parser, tokens[node->kind]))
            return node->kind < KIND_ARRAY ||
                   (push_node(parser, &node->inner) && parse_type(parser, node->inner));
    if (*parser->at == '(')
        return parse_fields(parser, node);
    node->kind = KIND_NAMED;
    node->type_name = parse_name(parser, "");
    return node->type_name;
}

static bool parse_type(struct parser *parser, struct node *node)
{
    node->optional = eat(parser, "?");
    bool parsed = ++parser->depth <= NESTING_MAX && parse_required_type(parser, node);
    parser->depth--;
    return parsed;
}

static bool parse_declaration(struct parser *parser, struct idl *idl)
{
    struct node **list = eat(parser, "type")     ? &idl->types
                         : eat(parser, "method") ? &idl->methods
                         : eat(parser, "error")  ? &idl->errors
                                                 : NULL;
    struct node *node = list ? push_named_node(parser, list, "") : NULL;
    if (!node || !isupper((unsigned char)*node->name) || !parse_fields(parser, node))
        return false;
    if (list != &idl->types && node->kind != KIND_STRUCT)
        return false;
    return list != &idl->methods ||
           (eat(parser, "->") && push_node(parser, &idl->results) && parse_fields(parser, idl->results));
}

static const char *undeclared_type(const struct idl *idl, const struct node *node)
{
    for (; node; node = node->next) {
        if (node->kind == KIND_NAMED && !find(idl->types, node->type_name))
            return node->type_name;
        const char *name = undeclared_type(idl, node->inner);
        if (name)
            return name;
    }
    return NULL;
}

int idl_parse(const char *description, struct idl **idl, struct reason *reason)
{
    AUTO(idl_freep) struct idl *parsed = calloc(1, sizeof *parsed);
    struct parser parser = {.at = description, .out_of_memory = !parsed};
    bool valid = parsed && eat(&parser, "interface") && (parsed->name = parse_name(&parser, ".-"));
    for (skip_blanks(&parser); valid && *parser.at; skip_blanks(&parser))
        valid = parse_declaration(&parser, parsed);
    if (parser.out_of_memory)
        return reason_set(reason, -ENOMEM, "%m");
    if (!valid)
        return reason_set(reason, -EINVAL, "the description is not valid before \"%.40s\"", parser.at);

    const struct node *lists[] = {parsed->types, parsed->methods, parsed->errors, parsed->results};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const char *name = undeclared_type(parsed, lists[i]);
        if (name)
            return reason_set(reason, -EINVAL, "the description does not declare the type %s", name);
    }
    *idl = TAKE(parsed);
    return 0;
}

void idl_free(struct idl *idl)
{
    if (!idl)
        return;
    nodes_free(idl->types);
    nodes_free(idl->methods);
    nodes_free(idl->errors);
    nodes_free(idl->results);
    free(idl->name);
    free(idl);
}

const char *idl_interface_name(const struct idl *idl)
{
    return idl->name;
}

bool idl_has_method(const struct idl *idl, const char *method)
{
    return find(idl->methods, method);
}

static bool suits(const struct idl *idl, const struct node *type, struct json_object *value);

static const char *unsuitable_member(const struct idl *idl, const struct node *type,
                                     struct json_object *object)
{
    json_object_object_foreach (object, name, unused) {
        (void)unused;
        if (!find(type->inner, name))
            return name;
    }
    for (const struct node *field = type->inner; field; field = field->next) {
        struct json_object *value = json_object_object_get(object, field->name);
        if (!suits(idl, field, value))
            return field->name;
        if (!value)
            json_object_object_del(object, field->name);
    }
    return NULL;
}

static bool elements_suit(const struct idl *idl, const struct node *type, struct json_object *array)
{
    for (size_t i = 0; i < json_object_array_length(array); i++)
        if (!suits(idl, type, json_object_array_get_idx(array, i)))
            return false;
    return true;
}

static bool values_suit(const struct idl *idl, const struct node *type, struct json_object *map)
{
    json_object_object_foreach (map, name, value) {
        (void)name;
        if (!suits(idl, type, value))
            return false;
    }
    return true;
}

static bool suits(const struct idl *idl, const struct node *type, struct json_object *value)
{
    if (!value)
        return type->optional;
    enum json_type actual = json_object_get_type(value);
    switch (type->kind) {
    case KIND_BOOL:
        return actual == json_type_boolean;
    case KIND_INT:
        return actual == json_type_int;
    case KIND_FLOAT:
        return actual == json_type_int || actual == json_type_double;
    case KIND_STRING:
        return actual == json_type_string;
    case KIND_OBJECT:
        return actual == json_type_object;
    case KIND_ARRAY:
        return actual == json_type_array && elements_suit(idl, type->inner, value);
    case KIND_MAP:
        return actual == json_type_object && values_suit(idl, type->inner, value);
    case KIND_STRUCT:
        return actual == json_type_object && !unsuitable_member(idl, type, value);
    case KIND_ENUM:
        return actual == json_type_string && find(type->inner, json_object_get_string(value));
    case KIND_NAMED:
        return suits(idl, find(idl->types, type->type_name), value);
    }
    return false;
}

const char *idl_check(const struct idl *idl, const char *method, struct json_object *parameters)
{
    return unsuitable_member(idl, find(idl->methods, method), parameters);
}
