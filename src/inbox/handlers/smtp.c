/* Sends an event as an e-mail. */
#include "inbox/handlers/handler.h"
#include "inbox/handlers/message/mail.h"

enum {
    MOST_REPLY_BYTES = 64 * 1024, /* of all replies in one session */
    REPLY_GOODBYE = 221,
    REPLY_LOG_IN_FIRST = 530,
};

struct call {
    struct mail *mail;
    struct curl_slist *recipients;
    size_t sent_bytes, reply_bytes;
    int code; /* of the last reply that counts */
    char reply[300];
    bool decided;
};

static void *open_handler(const struct handler_config *config, struct error *err)
{
    return mail_form_new(config, err);
}

static void close_handler(void *form)
{
    mail_form_free(form);
}

static size_t supply(char *out, size_t size, size_t count, void *context)
{
    struct call *call = context;
    size_t bytes = MIN(size * count, call->mail->text->len - call->sent_bytes);
    memcpy(out, call->mail->text->str + call->sent_bytes, bytes);
    call->sent_bytes += bytes;
    return bytes;
}

/* Keeps the reply that decides the mail's fate: the one to the message, else the last before the
 * goodbye. libcurl's own code may be that of the goodbye. */
static size_t note_reply(char *line, size_t size, size_t count, void *context)
{
    struct call *call = context;
    size_t bytes = size * count;
    g_autofree char *text = g_strndup(line, bytes);
    int code = strspn(text, "0123456789") == 3 ? (int)g_ascii_strtoll(text, NULL, 10) : 0;
    if (code && code != REPLY_GOODBYE && !call->decided) {
        /* Of several lines, the first says most. */
        if (code != call->code)
            g_strlcpy(call->reply, text, sizeof call->reply);
        call->code = code;
        call->decided = call->sent_bytes > 0;
    }
    call->reply_bytes += bytes;
    return call->reply_bytes <= MOST_REPLY_BYTES ? bytes : 0;
}

static void *prepare(const void *form, struct fields *event, CURL *easy, struct error *err)
{
    struct mail *mail = mail_build(form, event, g_get_real_time() / G_USEC_PER_SEC, err);
    if (!mail)
        return NULL;
    struct call *call = g_new0(struct call, 1);
    call->mail = mail;
    for (guint i = 0; i < mail->recipients->len; i++)
        call->recipients = curl_slist_append(call->recipients, mail->recipients->pdata[i]);

    curl_easy_setopt(easy, CURLOPT_MAIL_FROM, (char *)mail->senders->pdata[0]);
    curl_easy_setopt(easy, CURLOPT_MAIL_RCPT, call->recipients);
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)mail->text->len);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, supply);
    curl_easy_setopt(easy, CURLOPT_READDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, note_reply);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    return call;
}

static bool is_decided(const void *call)
{
    return ((const struct call *)call)->decided;
}

/* Servers repeat the recipient, who is part of the payload. */
static char *without_addresses(const char *reply)
{
    g_autofree char *valid = g_utf8_make_valid(reply, -1);
    g_auto(GStrv) pieces = g_regex_split_simple("[^\\s<]*@[^\\s>]*", valid, 0, 0);
    return g_strjoinv("...", pieces);
}

static void judge(void *context, CURL *easy G_GNUC_UNUSED, CURLcode result, struct verdict *verdict)
{
    const struct call *call = context;
    if (call->decided && call->code / 100 == 2)
        verdict->outcome = OUTCOME_DONE;
    if (result == CURLE_OK || call->code < 400 || result == CURLE_USE_SSL_FAILED)
        return;

    /* A refused login says nothing against this mail, which can go once the login is put right. */
    bool needs_login = result == CURLE_LOGIN_DENIED || call->code == REPLY_LOG_IN_FIRST;
    verdict->outcome = call->code >= 500 && !needs_login ? OUTCOME_DEAD : OUTCOME_RETRY;
    g_autofree char *reply = without_addresses(call->reply);
    error_set(&verdict->why, ERROR_TRANSIENT, "the mail server answered: %s", reply);
    if (needs_login)
        error_hint(&verdict->why, "check username, password and starttls");
}

static void release(void *context)
{
    struct call *call = context;
    mail_free(call->mail);
    curl_slist_free_all(call->recipients);
    g_free(call);
}

const struct handler_kind smtp_handler = {
    .concurrency = 4,
    /* libcurl waits for the replies to the message and to QUIT without returning. */
    .blocks = true,
    .plain_scheme = "smtp",
    .secure_scheme = "smtps",
    .open = open_handler,
    .close = close_handler,
    .prepare = prepare,
    .is_decided = is_decided,
    .judge = judge,
    .release = release,
};
