#include "inbox/handlers/multipart.h"

#include "inbox/handlers/message/mime.h"

/* libcurl's quoted-printable would keep a lone LF as data, and cannot tell the message's size. */
static void add_text(curl_mime *parts, const GString *text, const char *type)
{
    if (!text)
        return;
    g_autoptr(GString) encoded = g_string_new(NULL);
    mime_append_body(encoded, (struct slice){text->str, text->len});
    curl_mimepart *part = curl_mime_addpart(parts);
    curl_mime_data(part, encoded->str, encoded->len);
    curl_mime_type(part, type);
    curl_mime_headers(part, curl_slist_append(NULL, "Content-Transfer-Encoding: quoted-printable"),
                      1);
}

/* A reader shows the last alternative that it understands. */
static void add_texts(curl_mime *parts, const struct mail *mail)
{
    add_text(parts, mail->text, "text/plain; charset=UTF-8");
    add_text(parts, mail->html, "text/html; charset=UTF-8");
}

static void add_attachment(curl_mime *parts, const struct attachment *attachment)
{
    gsize size = 0;
    const char *content = g_bytes_get_data(attachment->content, &size);
    curl_mimepart *part = curl_mime_addpart(parts);
    curl_mime_data(part, size > 0 ? content : "", size);
    curl_mime_type(part, attachment->type);
    curl_mime_encoder(part, "base64");
    /* curl_mime_filename() would write a name that is not ASCII as it is. */
    g_autoptr(GString) disposition = g_string_new("Content-Disposition: attachment; ");
    mime_append_filename(disposition, attachment->name);
    curl_mime_headers(part, curl_slist_append(NULL, disposition->str), 1);
}

struct multipart multipart_attach(const struct mail *mail, CURL *easy)
{
    struct multipart multipart = {curl_mime_init(easy)};
    for (guint i = 0; i < mail->headers->len; i++)
        multipart.headers = curl_slist_append(multipart.headers, mail->headers->pdata[i]);

    if (mail->attachments->len == 0) {
        multipart.headers =
            curl_slist_append(multipart.headers, "Content-Type: multipart/alternative");
        add_texts(multipart.parts, mail);
    } else if (mail->text && mail->html) {
        curl_mime *alternatives = curl_mime_init(easy);
        add_texts(alternatives, mail);
        curl_mimepart *part = curl_mime_addpart(multipart.parts);
        curl_mime_subparts(part, alternatives);
        curl_mime_type(part, "multipart/alternative");
    } else {
        add_texts(multipart.parts, mail);
    }
    for (guint i = 0; i < mail->attachments->len; i++)
        add_attachment(multipart.parts, mail->attachments->pdata[i]);

    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, multipart.headers);
    curl_easy_setopt(easy, CURLOPT_MIMEPOST, multipart.parts);
    return multipart;
}

void multipart_clear(struct multipart *multipart)
{
    curl_mime_free(multipart->parts);
    curl_slist_free_all(multipart->headers);
}
