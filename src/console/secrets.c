#include "console/secrets.h"

#include "base/json.h"
#include "base/log.h"
#include "config/settings.h"

/* Every reply passes through log_redact() as JSON, where a secret may be escaped. */
static void hide(const char *secret)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    json_append_string(quoted, slice_of(secret));
    log_hide(g_string_truncate(quoted, quoted->len - 1)->str + 1);
    log_hide(secret);
}

/* A receiver's reply may quote only the key in a header, or the password in a URL. A word of a
 * header counts as a key if it has a digit, so that "application/json" stays readable. */
static void hide_with_parts(const char *key, const char *value)
{
    hide(value);
    g_autofree char *password = NULL;
    g_uri_split_with_user(value, G_URI_FLAGS_HAS_PASSWORD, NULL, NULL, &password, NULL, NULL, NULL,
                          NULL, NULL, NULL, NULL);
    if (password)
        hide(password);
    if (!g_str_equal(key, "headers") && !g_str_equal(key, "secret"))
        return;
    g_auto(GStrv) words = g_strsplit_set(value, " \t\n,:", 0);
    for (char **word = words; *word; word++) {
        if (strpbrk(*word, "0123456789"))
            hide(*word);
    }
}

static void hide_setting(const struct setting *setting)
{
    struct error unreadable;
    g_autofree char *present = setting_read(setting, &unreadable);
    hide_with_parts(setting->key, present ? present : setting->value);
}

void secrets_hide(const GPtrArray *entries)
{
    for (guint i = 0; i < entries->len; i++) {
        const struct config *config = ((const struct folder_entry *)entries->pdata[i])->config;
        for (guint k = 0; config && k < config->settings->len; k++) {
            const struct setting *setting = config->settings->pdata[k];
            if (setting->secret)
                hide_setting(setting);
        }
    }
}
