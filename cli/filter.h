/* The options that choose cgroups by name. */
#pragma once

#include <argp.h>
#include <json-c/json.h>

/*
 * --unit, --container, --pod and --namespace, as an argp child. Its input, which the parent puts into
 * state->child_inputs[] at ARGP_KEY_INIT, is the JSON object that gets the parameters of lib/names/filter.h.
 */
extern const struct argp filter_argp;

/* Adds a pattern, as the user typed it, to one list: "cgroups" for a GLOB argument. Returns an errno for
 * argp. */
error_t filter_add(struct json_object *parameters, const char *list, const char *pattern);
