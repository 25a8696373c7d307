#include "inbox/handlers/message/mail.h"

#include "inbox/handlers/message/mailboxes.h"
#include "inbox/handlers/message/mime.h"
#include "inbox/handlers/message/render.h"

#include <time.h>

enum {
    MOST_SUBJECT_BYTES = 4096
};

enum {
    FROM,
    TO,
    CC,
    BCC,
    REPLY_TO,
    ADDRESS_OPTION_COUNT
};

static const struct address_option {
    const char *key;
    size_t offset;      /* in struct handler_config */
    const char *header; /* NULL where the message does not name them */
    bool optional, receives;
} address_options[ADDRESS_OPTION_COUNT] = {
    [FROM] = {"from", offsetof(struct handler_config, from), "From"},
    [TO] = {"to", offsetof(struct handler_config, to), "To", .receives = true},
    [CC] = {"cc", offsetof(struct handler_config, cc), "Cc", true, true},
    [BCC] = {"bcc", offsetof(struct handler_config, bcc), NULL, true, true},
    [REPLY_TO] = {"reply_to", offsetof(struct handler_config, reply_to), "Reply-To", true},
};

struct mail_form {
    GPtrArray *addresses[ADDRESS_OPTION_COUNT]; /* NULL for an option that is not set */
    struct render_part *subject;
    struct render_part *text, *html; /* one may be NULL */
    const char *html_key;            /* the option that `html` came from */
    GPtrArray *attachments;          /* of struct attachment_form */
};

static bool compile_addresses(struct mail_form *form, const struct handler_config *config,
                              struct error *err)
{
    for (int i = 0; i < ADDRESS_OPTION_COUNT; i++) {
        const char *text = G_STRUCT_MEMBER(char *, config, address_options[i].offset);
        if (text && !(form->addresses[i] = mailboxes_compile(text, err)))
            return FAIL_PREFIX(err, "%s", address_options[i].key);
    }
    if (form->addresses[FROM]->len > 1)
        return FAIL(err, ERROR_CONFIG, "from holds more than one address");
    return true;
}

static bool compile_bodies(struct mail_form *form, const struct handler_config *config,
                           struct error *err)
{
    const char *type = config->content_type ? config->content_type : "text/plain";
    if (!g_regex_match_simple("^text/(plain|html)( *; *charset=\"?utf-8\"?)?$", type,
                              G_REGEX_CASELESS, 0))
        return FAIL(err, ERROR_CONFIG, "content_type is neither text/plain nor text/html");
    if (!config->body && !config->html)
        return FAIL(err, ERROR_CONFIG, "kind = smtp needs the option body, or html");
    bool body_is_html = config->body && escape_for(type) == ESCAPE_MARKUP;
    if (body_is_html && config->html) {
        error_set(err, ERROR_CONFIG, "body and html are both HTML");
        return FAIL_HINT(err, "remove content_type, and write the body as plain text");
    }
    if (config->body && !body_is_html &&
        !(form->text = render_compile(config->body, ESCAPE_NONE, err)))
        return FAIL_PREFIX(err, "body");
    const char *html = body_is_html ? config->body : config->html;
    form->html_key = body_is_html ? "body" : "html";
    if (html && !(form->html = render_compile(html, ESCAPE_MARKUP, err)))
        return FAIL_PREFIX(err, "%s", form->html_key);
    return true;
}

static bool compile(struct mail_form *form, const struct handler_config *config, const char *folder,
                    struct error *err)
{
    if (!compile_addresses(form, config, err))
        return false;
    if (!(form->subject = render_compile(config->subject, ESCAPE_LINE, err)))
        return FAIL_PREFIX(err, "subject");
    for (char **entry = config->attachments; entry && *entry; entry++) {
        struct attachment_form *attachment = attachment_form_new(*entry, folder, err);
        if (!attachment)
            return FAIL_PREFIX(err, "attachments");
        g_ptr_array_add(form->attachments, attachment);
    }
    return compile_bodies(form, config, err);
}

struct mail_form *mail_form_new(const struct handler_config *config, const char *folder,
                                struct error *err)
{
    GUARD(mail_form_free) struct mail_form *form = g_new0(struct mail_form, 1);
    form->attachments = g_ptr_array_new_with_free_func((GDestroyNotify)attachment_form_free);
    return compile(form, config, folder, err) ? g_steal_pointer(&form) : NULL;
}

void mail_form_free(struct mail_form *form)
{
    for (int i = 0; i < ADDRESS_OPTION_COUNT; i++)
        g_clear_pointer(&form->addresses[i], g_ptr_array_unref);
    render_free(form->subject);
    render_free(form->text);
    render_free(form->html);
    g_ptr_array_unref(form->attachments);
    g_free(form);
}

static void add_header(struct mail *mail, const char *name, const char *value)
{
    g_ptr_array_add(mail->headers, g_strconcat(name, ": ", value, NULL));
}

static void add_recipients(struct mail *mail, const GPtrArray *addresses)
{
    for (guint i = 0; i < addresses->len; i++) {
        if (!g_ptr_array_find_with_equal_func(mail->recipients, addresses->pdata[i], g_str_equal,
                                              NULL))
            g_ptr_array_add(mail->recipients, g_strdup(addresses->pdata[i]));
    }
}

static bool add_addresses(const struct mail_form *form, struct fields *fields, struct mail *mail,
                          struct error *err)
{
    for (int i = 0; i < ADDRESS_OPTION_COUNT; i++) {
        const struct address_option *option = &address_options[i];
        g_autoptr(GString) value = g_string_new(NULL);
        g_autoptr(GPtrArray) bare = g_ptr_array_new_with_free_func(g_free);
        if (form->addresses[i] &&
            !mailboxes_render(form->addresses[i], option->optional, fields, value, bare, err))
            return FAIL_PREFIX(err, "%s", option->key);
        if (option->header && bare->len > 0)
            add_header(mail, option->header, value->str);
        if (option->receives)
            add_recipients(mail, bare);
        if (i == FROM)
            mail->sender = g_strdup(bare->pdata[0]);
    }
    return true;
}

static bool add_subject(const struct mail_form *form, struct fields *fields, struct mail *mail,
                        struct error *err)
{
    g_autoptr(GString) subject = g_string_new(NULL);
    if (!render(form->subject, ESCAPE_LINE, fields, subject, err))
        return FAIL_PREFIX(err, "subject");
    if (subject->len > MOST_SUBJECT_BYTES)
        return FAIL(err, ERROR_BAD_EVENT, "the subject is longer than %d bytes",
                    MOST_SUBJECT_BYTES);
    g_autoptr(GString) value = g_string_new(NULL);
    mime_append_text(value, g_strstrip(subject->str));
    add_header(mail, "Subject", value->str);
    return true;
}

static void add_date_and_id(struct mail *mail, struct slice id, time_t now)
{
    /* The names are English because the program never sets LC_TIME. */
    char date[64];
    (void)strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S +0000",
                   gmtime_r(&now, &(struct tm){0}));
    add_header(mail, "Date", date);
    g_autofree char *message_id =
        g_strdup_printf("<%.*s%s>", SLICE_ARGS(id), strchr(mail->sender, '@'));
    add_header(mail, "Message-ID", message_id);
}

static bool add_content(const struct mail_form *form, struct fields *fields, struct mail *mail,
                        struct error *err)
{
    if (form->text &&
        !render(form->text, ESCAPE_NONE, fields, mail->text = g_string_new(NULL), err))
        return FAIL_PREFIX(err, "body");
    if (form->html &&
        !render(form->html, ESCAPE_MARKUP, fields, mail->html = g_string_new(NULL), err))
        return FAIL_PREFIX(err, "%s", form->html_key);
    for (guint i = 0; i < form->attachments->len; i++) {
        if (!attachment_build(form->attachments->pdata[i], fields, mail->attachments, err))
            return FAIL_PREFIX(err, "attachment %u", i + 1);
    }
    return true;
}

struct mail *mail_build(const struct mail_form *form, struct fields *fields, int64_t now_unix_s,
                        struct error *err)
{
    GUARD(mail_free) struct mail *mail = g_new0(struct mail, 1);
    mail->recipients = g_ptr_array_new_with_free_func(g_free);
    mail->headers = g_ptr_array_new_with_free_func(g_free);
    mail->attachments = g_ptr_array_new_with_free_func((GDestroyNotify)attachment_free);
    if (!add_addresses(form, fields, mail, err) || !add_subject(form, fields, mail, err))
        return NULL;
    add_date_and_id(mail, fields->id, (time_t)now_unix_s);
    add_header(mail, "Auto-Submitted", "auto-generated");
    add_header(mail, "MIME-Version", "1.0");
    return add_content(form, fields, mail, err) ? g_steal_pointer(&mail) : NULL;
}

void mail_free(struct mail *mail)
{
    g_free(mail->sender);
    g_ptr_array_unref(mail->recipients);
    g_ptr_array_unref(mail->headers);
    if (mail->text)
        g_string_free(mail->text, TRUE);
    if (mail->html)
        g_string_free(mail->html, TRUE);
    g_ptr_array_unref(mail->attachments);
    g_free(mail);
}

GString *mail_single_part(const struct mail *mail)
{
    if (!mail->text == !mail->html || mail->attachments->len > 0)
        return NULL;
    GString *out = g_string_new(NULL);
    for (guint i = 0; i < mail->headers->len; i++)
        g_string_append_printf(out, "%s\r\n", (char *)mail->headers->pdata[i]);
    g_string_append_printf(out,
                           "Content-Type: text/%s; charset=UTF-8\r\n"
                           "Content-Transfer-Encoding: quoted-printable\r\n\r\n",
                           mail->html ? "html" : "plain");
    const GString *body = mail->html ? mail->html : mail->text;
    mime_append_body(out, (struct slice){body->str, body->len});
    return out;
}

void mail_show(const struct mail *mail, GString *out)
{
    g_string_append_printf(out, "MAIL FROM:<%s>\n", mail->sender);
    for (guint i = 0; i < mail->recipients->len; i++)
        g_string_append_printf(out, "RCPT TO:<%s>\n", (char *)mail->recipients->pdata[i]);
    for (guint i = 0; i < mail->headers->len; i++) {
        g_autofree char *line = mime_readable(mail->headers->pdata[i]);
        g_string_append_printf(out, "%s%s\n", i == 0 ? "\n" : "", line);
    }
    if (mail->text)
        g_string_append_printf(out, "\n--- text/plain\n%s\n", mail->text->str);
    if (mail->html)
        g_string_append_printf(out, "\n--- text/html\n%s\n", mail->html->str);
    for (guint i = 0; i < mail->attachments->len; i++)
        attachment_show(mail->attachments->pdata[i], out);
}
