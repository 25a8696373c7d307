/* The routes of the API. Before one runs, the server has checked the host, the origin, the login
 * and the parameters' names. It runs on a thread of a pool, so it may wait for a database. */
#pragma once

#include "config/folder.h"
#include "db/db.h"

enum {
    ROUTE_TIMEOUT_MS = 5000, /* of each statement on request_db() */
    ROUTE_MOST_ROWS = 200,   /* on one page */
};

struct request {
    /* The pipeline that the path names. Both are NULL where it names none. */
    const char *pipeline;
    const struct config *config;
    const GPtrArray *entries; /* of struct folder_entry: all pipelines */
    bool hides_payloads;      /* payloads, replies and error texts must stay out of the reply */
    bool may_act;

    /* An open JSON object, to which the route adds members. For an action, they are also recorded
     * as its result, so they should be few. */
    GString *reply;
    int status; /* 0 leaves it to the result: 200, or what the error's kind stands for */

    /* The rest is the server's. */
    struct console *console;
    const struct route *route;
    struct overview *overview; /* the pipeline's */
    char client[48];           /* the address that it came from */
    int64_t action_number;     /* its row in the record, or 0 */
    GTree *parameters;
    struct db *db;
};

struct route {
    const char *method; /* GET looks. POST acts: it needs console.token, and is recorded */
    const char *path;   /* such as /api/pipelines/{pipeline}/handlers/{handler}/pause */
    /* A failure is sent with its text and hint. ERROR_CONFIG is 400, ERROR_TRANSIENT 503 and the
     * others 409. */
    bool (*run)(struct request *request, struct error *err);
    /* The names that it takes from the query of a GET or the JSON object of a POST, with blanks
     * between. One that ends in [] may have many values. Any other name is refused, as is an empty
     * array, because a filter that is ignored would widen an action. */
    const char *parameters;
    const char
        *action;     /* of a POST: its name in the record, as the command's, such as "dead retry" */
    bool is_instant; /* it answers from memory, so it runs on the server's own thread */
    bool is_urgent;  /* the action goes ahead also where only the log can record it */
};

/* Each ends with {0}. */
extern const struct route pipeline_routes[], replay_routes[], action_routes[], event_routes[],
    dead_routes[];

/* A parameter, or a {name} of the path, as UTF-8 without NUL; JSON's numbers and booleans as they
 * are written. NULL where it is absent or null, or empty in a query. The request owns the result.
 */
char *request_text(const struct request *request, const char *name);
/* All its values, NULL-terminated, or NULL. */
char **request_list(const struct request *request, const char *name);
/* These leave `*value` as it is where the parameter is absent, and fail with ERROR_CONFIG. */
MUST_CHECK bool request_number(const struct request *request, const char *name, int64_t least,
                               int64_t most, int64_t *value, struct error *err);
MUST_CHECK bool request_bool(const struct request *request, const char *name, bool *value,
                             struct error *err);

/* A DB_POOLED connection to the pipeline's database, with the time limit. The request owns it. */
struct db *request_db(struct request *request, struct error *err);
/* The same for any pipeline. The caller closes it. */
struct db *route_open_db(const struct config *config, struct error *err);
