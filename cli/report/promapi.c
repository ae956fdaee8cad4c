#include "cli/report/promapi.h"

#include <inttypes.h>

#include "cli/usage.h"
#include "lib/varlink/members.h"

#define REPLY_MAX (512 << 20)
#define CONNECT_TIMEOUT_S 10L
#define TIMEOUT_S 600L

void promapi_release(struct promapi *api)
{
    curl_easy_cleanup(TAKE(api->curl));
}

static size_t on_data(char *bytes, size_t one, size_t size, void *context)
{
    struct buffer *reply = context;
    buffer_add(reply, bytes, size);
    return reply->failed || reply->size > REPLY_MAX ? 0 : size;
}

static void add_time(struct buffer *form, const char *name, uint64_t ms)
{
    buffer_printf(form, "&%s=%" PRIu64 ".%03" PRIu64, name, ms / 1000, ms % 1000);
}

static int post(struct promapi *api, const char *method, struct buffer *form, struct buffer *reply,
                long *status, struct reason *reason)
{
    size_t size = strlen(api->url);
    while (size > 0 && api->url[size - 1] == '/')
        size--;
    AUTO(buffer_release) struct buffer url = {0};
    buffer_printf(&url, "%.*s/api/v1/%s", (int)size, api->url, method);
    if (!buffer_string(&url) || !buffer_string(form))
        return reason_set(reason, -ENOMEM, "%m");

    char error[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(api->curl, CURLOPT_URL, url.data);
    curl_easy_setopt(api->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(api->curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(api->curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(api->curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(api->curl, CURLOPT_TIMEOUT, TIMEOUT_S);
    curl_easy_setopt(api->curl, CURLOPT_POSTFIELDS, form->data);
    curl_easy_setopt(api->curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(api->curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(api->curl, CURLOPT_ERRORBUFFER, error);
    CURLcode code = curl_easy_perform(api->curl);
    curl_easy_setopt(api->curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, status);
    if (reply->size > REPLY_MAX)
        return reason_set(reason, -EFBIG, "Prometheus's reply is above %d MiB; choose a coarser --by",
                          REPLY_MAX >> 20);
    if (code != CURLE_OK)
        return reason_set(reason, -EIO, "cannot ask Prometheus: %s",
                          *error ? error : curl_easy_strerror(code));
    return buffer_string(reply) ? 0 : reason_set(reason, -ENOMEM, "%m");
}

static int take_result(const char *text, long status, struct json_object **series, struct reason *reason)
{
    AUTO(json_object_putp) struct json_object *root = json_tokener_parse(text);
    const char *error = member_string(root, "error");
    if (error)
        return reason_set(reason, strstr(error, "too many samples") || status == 503 ? -E2BIG : -EIO,
                          "Prometheus refused the query: %s", error);
    struct json_object *result = json_object_object_get(json_object_object_get(root, "data"), "result");
    if (!json_object_is_type(result, json_type_array))
        return reason_set(reason, -EPROTO,
                          "the server answered with status %ld, and not as Prometheus does; %s", status,
                          status == 401 || status == 403 ? "put a user and password into the URL or ~/.netrc"
                                                         : "give its base URL, such as http://HOST:9090");
    struct json_object *warnings = json_object_object_get(root, "warnings");
    if (warnings)
        complain("Prometheus warns: %s", json_object_get_string(warnings));
    *series = json_object_get(result);
    return 0;
}

int promapi_query(struct promapi *api, const char *expression, struct promapi_times times,
                  struct json_object **series, struct reason *reason)
{
    api->curl = api->curl ?: curl_easy_init();
    char *escaped = api->curl && expression ? curl_easy_escape(api->curl, expression, 0) : NULL;
    if (!escaped)
        return reason_set(reason, -ENOMEM, "%m");
    AUTO(buffer_release) struct buffer form = {0};
    buffer_printf(&form, "query=%s", escaped);
    curl_free(escaped);
    add_time(&form, times.step_ms ? "end" : "time", times.end_ms);
    if (times.step_ms) {
        add_time(&form, "start", times.start_ms);
        add_time(&form, "step", times.step_ms);
    }
    AUTO(buffer_release) struct buffer reply = {0};
    long status = 0;
    return post(api, times.step_ms ? "query_range" : "query", &form, &reply, &status, reason)
               ?: take_result(reply.data, status, series, reason);
}

const char *promapi_label(struct json_object *result, const char *name)
{
    return member_string(json_object_object_get(result, "metric"), name);
}

double promapi_value(struct json_object *result)
{
    struct json_object *pair = json_object_object_get(result, "value");
    return json_object_is_type(pair, json_type_array)
               ? json_object_get_double(json_object_array_get_idx(pair, 1))
               : 0;
}
