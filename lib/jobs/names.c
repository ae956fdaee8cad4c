#include "lib/jobs/names.h"

#include "lib/base/basics.h"
#include "lib/base/text.h"

struct json_object *name_to_json(const char *bytes)
{
    AUTO(buffer_release) struct buffer text = {0};
    text_from_bytes(&text, bytes, strlen(bytes));
    return buffer_string(&text) ? json_object_new_string(text.data) : NULL;
}

char *name_from_json(struct json_object *string)
{
    struct buffer bytes = {0};
    text_to_bytes(&bytes, json_object_get_string(string) ?: "");
    return buffer_take(&bytes);
}
