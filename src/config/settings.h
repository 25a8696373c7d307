/* What the user wrote, before it has a type: a folder's common.ini, the INI file, then the
 * environment, then --set, each over the one before. Unknown names are refused here. */
#pragma once

#include "config/option.h"

struct setting {
    char *section; /* "relay", or "handler mail" */
    char *key;     /* without "_file" */
    char *value;   /* a file's content, for a _file twin */
    char *origin;  /* for messages: a path, a variable's name or "--set" */
    char *written; /* the value before references such as ${file:...} were replaced */
    char *path;    /* of a _file twin, else NULL */
    bool secret;
};

/* The two paths and `assignments` ("section.key=value") may be NULL. Returns an array of
 * struct setting, in order of first mention. */
GPtrArray *settings_gather(const char *common, const char *path, char *const *environment,
                           char *const *assignments, struct error *err);

void setting_free(void *pointer);
/* The value that the setting would have if its files were read now. The caller frees it. */
char *setting_read(const struct setting *setting, struct error *err);

struct setting *settings_find(const GPtrArray *settings, const char *section, const char *key);
