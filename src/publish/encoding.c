#include "publish/encoding.h"

/* Sets `*has_gaps` where some byte is no character. */
static bool read_characters(struct db *db, struct charset *charset, bool *has_gaps,
                            struct error *err)
{
    g_autoptr(PGresult) characters =
        db_query(db, err,
                 "SELECT walpost.upper_characters()"
                 " WHERE pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1");
    if (!characters)
        return false;
    for (int i = 0; i < PQntuples(characters); i++) {
        charset->upper[i] = g_utf8_get_char(PQgetvalue(characters, i, 0));
        *has_gaps |= charset->upper[i] == 0;
    }
    return true;
}

bool encoding_load(struct db *db, struct encoding **encoding, struct error *err)
{
    const char *name = PQparameterStatus(db->conn, "server_encoding");
    struct charset charset = {.is_unknown = g_strcmp0(name, "SQL_ASCII") == 0};
    bool has_gaps = charset.is_unknown;
    *encoding = NULL;
    if (!has_gaps && g_strcmp0(name, "UTF8") != 0 && !read_characters(db, &charset, &has_gaps, err))
        return false;
    if (has_gaps) {
        *encoding = g_new(struct encoding, 1);
        **encoding = (struct encoding){charset, g_string_new(NULL),
                                       g_array_new(FALSE, FALSE, sizeof(struct slice))};
    }
    return true;
}

void encoding_free(struct encoding *encoding)
{
    g_string_free(encoding->text, TRUE);
    g_array_unref(encoding->row);
    g_free(encoding);
}

bool encoding_attach(const struct encoding *encoding, struct db *db, struct error *err)
{
    if (!encoding)
        return true;
    return db_exec(db, err, "SELECT set_config('client_encoding', getdatabaseencoding(), false)");
}

int encoding_convert(struct encoding *encoding, const struct slice **row, size_t count)
{
    if (!encoding)
        return -1;
    int bad = -1;
    g_string_truncate(encoding->text, 0);
    g_array_set_size(encoding->row, (guint)count);
    struct slice *converted = (struct slice *)(void *)encoding->row->data;
    for (size_t i = 0; i < count; i++) {
        size_t start = encoding->text->len;
        if (!charset_decode(&encoding->charset, (*row)[i], encoding->text) && bad < 0)
            bad = (int)i;
        converted[i].size = encoding->text->len - start;
    }
    /* The text may move while it grows, so the pointers are set last. */
    const char *next = encoding->text->str;
    for (size_t i = 0; i < count; i++) {
        converted[i].data = (*row)[i].data ? next : NULL;
        next += converted[i].size;
    }
    *row = converted;
    return bad;
}

void encoding_explain(const struct encoding *encoding, const char *column, struct error *err)
{
    error_set(err, ERROR_BAD_EVENT, "column \"%s\" holds bytes that %s", column,
              encoding->charset.is_unknown
                  ? "are not UTF-8, in a database whose encoding is SQL_ASCII"
                  : "the database's encoding cannot convert to UTF-8");
    error_hint(
        err, "correct the row, then run `walpost dead retry`; keep binary data in a bytea column");
}
