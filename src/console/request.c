#include "console/request.h"

#include "base/json.h"
#include "base/text.h"
#include "console/console.h"

#include <event2/http.h>
#include <inttypes.h>

enum {
    MOST_VALUES = 1000
};

struct parameter {
    bool is_list;
    GPtrArray *values; /* of texts, and then NULL */
};

static void parameter_free(void *pointer)
{
    struct parameter *parameter = pointer;
    g_ptr_array_unref(parameter->values);
    g_free(parameter);
}

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

struct request *request_new(struct console *console)
{
    struct request *request = g_new0(struct request, 1);
    request->console = console;
    request->entries = console->entries;
    request->hides_payloads = console->config->console.payloads == PAYLOADS_HIDE;
    request->reply = g_string_new("{");
    request->parameters = g_tree_new_full(compare_names, NULL, g_free, parameter_free);
    return request;
}

void request_free(struct request *request)
{
    g_clear_pointer(&request->db, db_close);
    g_tree_unref(request->parameters);
    g_string_free(request->reply, TRUE);
    g_free(request);
}

static void add_value(struct request *request, const char *name, bool is_list, char *value)
{
    struct parameter *parameter = g_tree_lookup(request->parameters, name);
    if (!parameter) {
        parameter = g_new(struct parameter, 1);
        *parameter = (struct parameter){is_list, g_ptr_array_new_with_free_func(g_free)};
        g_ptr_array_add(parameter->values, NULL);
        g_tree_insert(request->parameters, g_strdup(name), parameter);
    }
    g_ptr_array_insert(parameter->values, (int)parameter->values->len - 1, value);
}

/* A NULL `value` only has its name checked. */
static bool take(struct request *request, const char *name, struct slice value, struct error *err)
{
    const char *known = request->route->parameters ? request->route->parameters : "";
    g_auto(GStrv) names = g_strsplit(known, " ", 0);
    g_autofree char *as_list = g_strconcat(name, "[]", NULL);
    bool is_list = g_strv_contains((const char *const *)names, as_list);
    if (!is_list && (strchr(name, '[') || !g_strv_contains((const char *const *)names, name))) {
        error_set(err, ERROR_CONFIG, "unknown parameter \"%.100s\"", name);
        return FAIL_HINT(err, "this route takes %s", *known ? known : "none");
    }
    if (!value.data)
        return true;
    if (!g_utf8_validate_len(value.data, value.size, NULL))
        return FAIL(err, ERROR_CONFIG, "%s is not UTF-8, or has a NUL", name);
    const struct parameter *earlier = g_tree_lookup(request->parameters, name);
    if (earlier && earlier->values->len > (is_list ? MOST_VALUES : 1))
        return FAIL(err, ERROR_CONFIG, "%s takes at most %s", name,
                    count_text(is_list ? MOST_VALUES : 1, "value").text);
    add_value(request, name, is_list, g_strndup(value.data, value.size));
    return true;
}

static bool read_query(struct request *request, const char *query, struct error *err)
{
    if (strstr(query, "%00"))
        return FAIL(err, ERROR_CONFIG, "the query has a NUL");
    GUriParamsIter pairs;
    g_uri_params_iter_init(&pairs, query, -1, "&", G_URI_PARAMS_WWW_FORM);
    for (;;) {
        g_autofree char *name = NULL;
        g_autofree char *value = NULL;
        g_autoptr(GError) problem = NULL;
        if (!g_uri_params_iter_next(&pairs, &name, &value, &problem))
            return !problem ||
                   FAIL(err, ERROR_CONFIG, "the query is not name=value pairs in UTF-8");
        if (!take(request, name, slice_of(*value ? value : NULL), err))
            return false;
    }
}

static bool take_json(struct request *request, const char *name, struct slice value,
                      struct error *err)
{
    enum json_type type = json_type_of(value);
    if (type == JSON_NULL || type == JSON_ARRAY || type == JSON_OBJECT)
        return FAIL(err, ERROR_CONFIG, "%.100s takes texts, numbers or booleans", name);
    g_autoptr(GString) text = g_string_new(NULL);
    json_append_unquoted(text, value);
    return take(request, name, (struct slice){text->str, text->len}, err);
}

static bool read_member(struct request *request, const struct json_items *member, struct error *err)
{
    g_autoptr(GString) name = g_string_new(NULL);
    json_append_unquoted(name, member->name);
    if (json_type_of(member->value) == JSON_NULL)
        return take(request, name->str, slice_of(NULL), err);
    if (json_type_of(member->value) != JSON_ARRAY)
        return take_json(request, name->str, member->value, err);
    bool is_empty = true;
    for (struct json_items item = json_items(member->value); json_next(&item); is_empty = false) {
        if (!take_json(request, name->str, item.value, err))
            return false;
    }
    if (is_empty)
        return FAIL(err, ERROR_CONFIG, "%.100s is an empty array", name->str);
    return true;
}

static bool read_body(struct request *request, struct slice body, struct error *err)
{
    struct slice object;
    if (body.size == 0)
        return true;
    if (!json_read(body, &object, err) || json_type_of(object) != JSON_OBJECT)
        return FAIL(err, ERROR_CONFIG, "the body is not a JSON object");
    for (struct json_items member = json_items(object); json_next(&member);) {
        if (!read_member(request, &member, err))
            return false;
    }
    return true;
}

/* Whether the path is the route's. If `request` is not NULL, it gets the path's {names}. */
static bool match_path(const struct route *route, char **segments, struct request *request)
{
    g_auto(GStrv) patterns = g_strsplit(route->path, "/", 0);
    if (g_strv_length(patterns) != g_strv_length(segments))
        return false;
    for (size_t i = 0; patterns[i]; i++) {
        g_autofree char *text = g_uri_unescape_string(segments[i], NULL);
        bool is_name = *patterns[i] == '{';
        if (!text || !g_utf8_validate(text, -1, NULL) ||
            (!is_name && !g_str_equal(patterns[i], text)))
            return false;
        if (is_name && request) {
            *strchr(patterns[i], '}') = '\0';
            add_value(request, patterns[i] + 1, false, g_steal_pointer(&text));
        }
    }
    return true;
}

static bool find_route(struct request *request, const char *method, const char *path,
                       struct error *err)
{
    static const struct route *const tables[] = {pipeline_routes, replay_routes, action_routes,
                                                 event_routes, dead_routes};
    g_auto(GStrv) segments = g_strsplit(path, "/", 16);
    const char *other_method = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        for (const struct route *route = tables[i]; route->path; route++) {
            if (!match_path(route, segments, NULL))
                continue;
            if (g_str_equal(route->method, method)) {
                request->route = route;
                return match_path(route, segments, request);
            }
            other_method = route->method;
        }
    }
    request->status = other_method ? HTTP_BADMETHOD : HTTP_NOTFOUND;
    if (other_method)
        error_set(err, ERROR_CONFIG, "this route takes %s", other_method);
    else
        error_set(err, ERROR_CONFIG, "there is no such route");
    return FAIL_HINT(err, "/api/openapi.json describes the API");
}

static bool find_pipeline(struct request *request, struct error *err)
{
    const char *name = request_text(request, "pipeline");
    if (!strstr(request->route->path, "{pipeline}"))
        return true;
    for (guint i = 0; i < request->entries->len; i++) {
        const struct folder_entry *entry = request->entries->pdata[i];
        if (!g_str_equal(entry->name, name))
            continue;
        request->pipeline = entry->name;
        request->config = entry->config;
        request->overview = request->console->overviews->pdata[i];
        if (entry->config || request->route->is_instant)
            return true;
        *err = entry->mistake;
        err->kind = ERROR_OPERATOR;
        return false;
    }
    request->status = HTTP_NOTFOUND;
    error_set(err, ERROR_CONFIG, "there is no pipeline \"%.100s\"", name);
    return FAIL_HINT(err, "the console reads its folder at its start, so restart it for a new one");
}

bool request_read(struct request *request, const char *method, const char *path, const char *query,
                  struct slice body, struct error *err)
{
    if (!find_route(request, method, path, err) || !find_pipeline(request, err))
        return false;
    if (!request->route->action)
        return read_query(request, query ? query : "", err);
    if (query && *query)
        return FAIL(err, ERROR_CONFIG, "a POST takes its parameters as a JSON object, not a query");
    return read_body(request, body, err);
}

char **request_list(const struct request *request, const char *name)
{
    const struct parameter *parameter = g_tree_lookup(request->parameters, name);
    return parameter ? (char **)parameter->values->pdata : NULL;
}

char *request_text(const struct request *request, const char *name)
{
    char **values = request_list(request, name);
    return values ? values[0] : NULL;
}

bool request_number(const struct request *request, const char *name, int64_t least, int64_t most,
                    int64_t *value, struct error *err)
{
    const char *text = request_text(request, name);
    if (!text || g_ascii_string_to_signed(text, 10, least, most, value, NULL))
        return true;
    return FAIL(err, ERROR_CONFIG, "%s takes a number from %" PRId64 " to %" PRId64, name, least,
                most);
}

bool request_bool(const struct request *request, const char *name, bool *value, struct error *err)
{
    const char *text = request_text(request, name);
    if (!text)
        return true;
    if (!g_str_equal(text, "true") && !g_str_equal(text, "false"))
        return FAIL(err, ERROR_CONFIG, "%s takes true or false", name);
    *value = *text == 't';
    return true;
}

char *request_json(const struct request *request, const char *left_out)
{
    GString *out = g_string_new("{");
    for (GTreeNode *at = g_tree_node_first(request->parameters); at; at = g_tree_node_next(at)) {
        const char *name = g_tree_node_key(at);
        const struct parameter *parameter = g_tree_node_value(at);
        if (g_str_equal(name, "pipeline") || g_strcmp0(name, left_out) == 0)
            continue;
        if (parameter->is_list)
            json_open(out, name, '[');
        for (char **value = request_list(request, name); *value; value++)
            json_put_text(out, parameter->is_list ? NULL : name, *value);
        if (parameter->is_list)
            json_close(out, ']');
    }
    json_close(out, '}');
    return g_string_free(out, FALSE);
}

struct db *request_db(struct request *request, struct error *err)
{
    if (!request->db)
        request->db = route_open_db(request->config, err);
    return request->db;
}

struct db *route_open_db(const struct config *config, struct error *err)
{
    struct db *db = db_open(config, DB_POOLED, err);
    if (db) {
        db->timeout_ms = ROUTE_TIMEOUT_MS;
        db->keep_waiting = db_until_stop;
    }
    return db;
}
