#include "inbox/handlers/message/signature.h"

static GBytes *decode_key(const char *secret)
{
    static const char base64[] =
        "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=?|[A-Za-z0-9+/]{2}(==)?)$";
    const char *text = g_str_has_prefix(secret, "whsec_") ? secret + strlen("whsec_") : secret;
    if (!g_regex_match_simple(base64, text, 0, 0))
        return NULL;
    /* GLib drops a last group that is not padded. */
    g_autofree char *padded = g_strdup_printf("%s%.*s", text, (int)(-strlen(text) % 4), "==");
    gsize size = 0;
    guchar *key = g_base64_decode(padded, &size);
    return g_bytes_new_take(key, size);
}

GPtrArray *signature_keys(const char *secrets, struct error *err)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_auto(GStrv) words = g_strsplit_set(secrets, ", \t\r\n", -1);
    bool ok = true;
    for (char **word = words; ok && *word; word++) {
        GBytes *key = decode_key(*word);
        ok = key || !**word;
        if (key)
            g_ptr_array_add(keys, key);
    }
    if (ok && keys->len > 0)
        return g_steal_pointer(&keys);
    error_set(err, ERROR_CONFIG, "entry %u is not whsec_ followed by base64", keys->len + 1);
    error_hint(err, "make one with: echo whsec_$(openssl rand -base64 32)");
    return NULL;
}

void signature_append(GString *out, const GPtrArray *keys, struct slice id, const char *timestamp,
                      struct slice body)
{
    g_autofree char *prefix = g_strdup_printf("%.*s.%s.", SLICE_ARGS(id), timestamp);
    for (guint i = 0; i < keys->len; i++) {
        gsize size = 0;
        const guchar *key = g_bytes_get_data(keys->pdata[i], &size);
        g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, key, size);
        g_hmac_update(hmac, (const guchar *)prefix, -1);
        g_hmac_update(hmac, (const guchar *)body.data, (gssize)body.size);
        guint8 digest[32];
        size = sizeof digest;
        g_hmac_get_digest(hmac, digest, &size);
        g_autofree char *text = g_base64_encode(digest, size);
        g_string_append_printf(out, "%sv1,%s", i > 0 ? " " : "", text);
    }
}
