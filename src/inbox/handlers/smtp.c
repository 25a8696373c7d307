/* Sends an event as an e-mail. */
#include "inbox/handlers/handler.h"
#include "inbox/handlers/multipart.h"

enum {
    MOST_REPLY_BYTES = 64 * 1024, /* of all replies to one mail */
    REPLY_GOODBYE = 221,
    REPLY_LOGGED_IN = 235,
    REPLY_SEND_THE_MESSAGE = 354,
    REPLY_CLOSING = 421,
    REPLY_NOT_IMPLEMENTED = 502,
    REPLY_BAD_PARAMETER = 504,
    REPLY_LOG_IN_FIRST = 530,
    REPLY_TOO_LARGE = 552,
};

struct state {
    const struct handler_config *config;
    struct mail_form *form;
};

/* What the server's next reply answers. */
enum step {
    STEP_CONNECTION, /* the greeting, EHLO, STARTTLS or AUTH */
    STEP_SENDER,
    STEP_RECIPIENTS,
    STEP_MESSAGE,
};

struct call {
    const struct handler_config *config;
    const struct transfer *transfer;
    struct curl_slist *recipients;
    GString *text; /* of a mail with one part */
    struct multipart multipart;
    size_t sent_bytes, reply_bytes;
    enum step step;
    bool greeted, logged_in; /* in this transfer; a connection that is used again has neither */
    int refusal;             /* the code of the reply that ended the transfer, or 0 */
    char reply[300];
    bool decided;
};

static void *open_handler(const struct handler_config *config, const char *folder,
                          struct error *err)
{
    if (strchr(config->url, '{')) {
        error_set(err, ERROR_CONFIG, "the url of a mail server cannot hold a field");
        return NULL;
    }
    struct state state = {config, mail_form_new(config, folder, err)};
    return state.form ? g_memdup2(&state, sizeof state) : NULL;
}

static void close_handler(void *state)
{
    mail_form_free(((struct state *)state)->form);
    g_free(state);
}

static bool has_login(const struct handler_config *config)
{
    return config->username || strchr(config->url, '@');
}

static void set_up(const void *state, CURL *easy)
{
    const struct handler_config *config = ((const struct state *)state)->config;
    long level = config->starttls == STARTTLS_REQUIRED || has_login(config) ? CURLUSESSL_ALL
                                                                            : CURLUSESSL_TRY;
    curl_easy_setopt(easy, CURLOPT_USE_SSL,
                     config->starttls == STARTTLS_OFF ? CURLUSESSL_NONE : level);
    /* ALL_PROXY is set for web traffic, and libcurl would send the mail there too. A proxy that is
     * named for this scheme alone is meant. */
    const char *proxy = g_getenv(
        g_strcmp0(g_uri_peek_scheme(config->url), "smtps") == 0 ? "smtps_proxy" : "smtp_proxy");
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
}

static size_t supply(char *out, size_t size, size_t count, void *context)
{
    struct call *call = context;
    size_t bytes = MIN(size * count, call->text->len - call->sent_bytes);
    memcpy(out, call->text->str + call->sent_bytes, bytes);
    call->sent_bytes += bytes;
    return bytes;
}

/* The first refusal ends the transfer, so what follows it only answers QUIT. The exception is a
 * refused EHLO or STARTTLS, after which libcurl may go on without it. */
static void take_reply(struct call *call, int code, const char *line)
{
    if (call->step == STEP_CONNECTION && call->transfer->connected) {
        call->step = STEP_SENDER;
        call->refusal = 0;
    }
    bool is_last_line = line[3] != '-';
    call->greeted |= call->step == STEP_CONNECTION;
    call->logged_in |= code == REPLY_LOGGED_IN;
    if (code >= 400) {
        /* Of several lines, the first says most. */
        if (!call->refusal)
            g_strlcpy(call->reply, line, sizeof call->reply);
        call->refusal = call->refusal ? call->refusal : code;
        call->decided = call->step != STEP_CONNECTION;
    } else if (call->step == STEP_MESSAGE) {
        call->decided = code / 100 == 2;
    } else if (call->step == STEP_SENDER && is_last_line) {
        call->step = STEP_RECIPIENTS;
    } else if (code == REPLY_SEND_THE_MESSAGE && is_last_line) {
        call->step = STEP_MESSAGE;
    }
}

static size_t note_reply(char *line, size_t size, size_t count, void *context)
{
    struct call *call = context;
    size_t bytes = size * count;
    g_autofree char *text = g_strndup(line, bytes);
    int code = strspn(text, "0123456789") == 3 ? (int)g_ascii_strtoll(text, NULL, 10) : 0;
    if (code && code != REPLY_GOODBYE && !call->decided)
        take_reply(call, code, text);
    call->reply_bytes += bytes;
    return call->reply_bytes <= MOST_REPLY_BYTES ? bytes : 0;
}

static struct mail *build(const struct state *state, struct fields *event, struct error *err)
{
    return mail_build(state->form, event, g_get_real_time() / G_USEC_PER_SEC, err);
}

static void *prepare(const void *state, struct fields *event, const struct transfer *transfer,
                     struct error *err)
{
    GUARD(mail_free) struct mail *mail = build(state, event, err);
    if (!mail)
        return NULL;
    struct call *call = g_new0(struct call, 1);
    call->config = ((const struct state *)state)->config;
    call->transfer = transfer;
    for (guint i = 0; i < mail->recipients->len; i++)
        call->recipients = curl_slist_append(call->recipients, mail->recipients->pdata[i]);

    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_MAIL_FROM, mail->sender);
    curl_easy_setopt(easy, CURLOPT_MAIL_RCPT, call->recipients);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, note_reply);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, call);
    call->text = mail_single_part(mail);
    if (!call->text) {
        call->multipart = multipart_attach(mail, easy);
        return call;
    }
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->text->len);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, supply);
    curl_easy_setopt(easy, CURLOPT_READDATA, call);
    return call;
}

static bool is_decided(const void *call)
{
    return ((const struct call *)call)->decided;
}

static bool failed_at_once(const void *call)
{
    return ((const struct call *)call)->step <= STEP_SENDER;
}

/* Servers repeat the recipient, who is part of the payload. */
static char *without_addresses(const char *reply)
{
    g_autofree char *valid = g_utf8_make_valid(reply, -1);
    g_auto(GStrv) pieces = g_regex_split_simple("[^\\s<]*@[^\\s>]*", valid, 0, 0);
    return g_strjoinv("...", pieces);
}

/* Whether every mail of this handler would have been refused alike. */
static bool refuses_all(const struct call *call)
{
    if (call->step == STEP_CONNECTION || call->refusal == REPLY_CLOSING ||
        call->refusal == REPLY_LOG_IN_FIRST)
        return true;
    /* MAIL FROM holds the sender and the message's size. */
    return call->step == STEP_SENDER && call->refusal != REPLY_TOO_LARGE &&
           !strchr(call->config->from, '{');
}

/* Where the server offers no AUTH, libcurl goes on without the login, and is then refused as a
 * stranger. The enhanced codes 5.1.x and 5.2.x are about the address even so (RFC 3463). */
static bool login_was_skipped(const struct call *call)
{
    return has_login(call->config) && call->greeted && !call->logged_in &&
           call->step != STEP_CONNECTION &&
           !g_regex_match_simple("^....5\\.[12]\\.", call->reply, G_REGEX_RAW, 0);
}

static void judge(void *context, const struct transfer *transfer, struct verdict *verdict)
{
    const struct call *call = context;
    if (transfer->result == CURLE_OK || (call->decided && !call->refusal)) {
        *verdict = (struct verdict){.outcome = OUTCOME_DONE};
        return;
    }
    if (!call->refusal || transfer->result == CURLE_USE_SSL_FAILED)
        return;

    bool about_a_command = call->step != STEP_MESSAGE && call->refusal >= REPLY_NOT_IMPLEMENTED &&
                           call->refusal <= REPLY_BAD_PARAMETER;
    bool is_final =
        call->refusal >= 500 && !refuses_all(call) && !login_was_skipped(call) && !about_a_command;
    verdict->outcome = is_final ? OUTCOME_DEAD : OUTCOME_RETRY;
    verdict->receiver = refuses_all(call) ? RECEIVER_DOWN : RECEIVER_ANSWERED;
    verdict_keep_reply(verdict, slice_of(call->reply));
    g_autofree char *reply = without_addresses(call->reply);
    error_set(&verdict->why, ERROR_TRANSIENT, "the mail server answered: %s", g_strchomp(reply));
    if (login_was_skipped(call))
        error_hint(&verdict->why, "the server offered no login; check its port and starttls");
    else if (transfer->result == CURLE_LOGIN_DENIED || call->refusal == REPLY_LOG_IN_FIRST)
        error_hint(&verdict->why, "check username, password and starttls");
}

static void release(void *context)
{
    struct call *call = context;
    if (call->text)
        g_string_free(call->text, TRUE);
    multipart_clear(&call->multipart);
    curl_slist_free_all(call->recipients);
    g_free(call);
}

static bool show(const void *state, struct fields *event, struct hidden hidden G_GNUC_UNUSED,
                 GString *out, struct error *err)
{
    GUARD(mail_free) struct mail *mail = build(state, event, err);
    if (mail)
        mail_show(mail, out);
    return mail != NULL;
}

const struct handler_kind smtp_handler = {
    .concurrency = 4,
    /* libcurl waits for the replies to the message and to QUIT without returning. */
    .blocks = true,
    .plain_scheme = "smtp",
    .secure_scheme = "smtps",
    .has_starttls = true,
    .open = open_handler,
    .close = close_handler,
    .set_up = set_up,
    .prepare = prepare,
    .is_decided = is_decided,
    .failed_at_once = failed_at_once,
    .judge = judge,
    .release = release,
    .show = show,
};
