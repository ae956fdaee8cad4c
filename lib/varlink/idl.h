/* Varlink's interface language: parses a description, and checks parameters against it. */
#pragma once

#include "lib/varlink/message.h"

struct idl;

int idl_parse(const char *description, struct idl **idl, struct reason *reason);
void idl_free(struct idl *idl);
DEFINE_CLEANUP(struct idl *, idl_free)

const char *idl_interface_name(const struct idl *idl);
bool idl_has_method(const struct idl *idl, const char *method);

/*
 * Returns NULL if the parameters suit the method, which must exist, else the name of one that does not.
 * Removes members that are null, so that "absent" has one form.
 */
const char *idl_check(const struct idl *idl, const char *method, struct json_object *parameters);
