#include "inbox/handlers/message/mail.h"

#include "inbox/handlers/message/mailboxes.h"
#include "inbox/handlers/message/mime.h"
#include "inbox/handlers/message/render.h"

#include <time.h>

enum {
    MOST_SUBJECT_BYTES = 4096
};

struct mail_form {
    GPtrArray *from, *to;
    GPtrArray *reply_to; /* may be NULL */
    struct template_part *subject, *body;
    bool is_html;
};

static enum escape body_escape(const struct mail_form *form)
{
    return form->is_html ? ESCAPE_MARKUP : ESCAPE_NONE;
}

static bool compile(struct mail_form *form, const struct handler_config *config, struct error *err)
{
    const char *type = config->content_type ? config->content_type : "text/plain";
    if (!g_regex_match_simple("^text/(plain|html)( *; *charset=\"?utf-8\"?)?$", type,
                              G_REGEX_CASELESS, 0))
        return FAIL(err, ERROR_CONFIG, "content_type is neither text/plain nor text/html");
    form->is_html = escape_for(type) == ESCAPE_MARKUP;
    if (!(form->from = mailboxes_compile(config->from, err)))
        return FAIL_PREFIX(err, "from");
    if (form->from->len > 1)
        return FAIL(err, ERROR_CONFIG, "from holds more than one address");
    if (!(form->to = mailboxes_compile(config->to, err)))
        return FAIL_PREFIX(err, "to");
    if (config->reply_to && !(form->reply_to = mailboxes_compile(config->reply_to, err)))
        return FAIL_PREFIX(err, "reply_to");
    if (!(form->subject = render_compile(config->subject, ESCAPE_LINE, err)))
        return FAIL_PREFIX(err, "subject");
    form->body = render_compile(config->body, body_escape(form), err);
    return form->body || FAIL_PREFIX(err, "body");
}

struct mail_form *mail_form_new(const struct handler_config *config, struct error *err)
{
    GUARD(mail_form_free) struct mail_form *form = g_new0(struct mail_form, 1);
    return compile(form, config, err) ? g_steal_pointer(&form) : NULL;
}

void mail_form_free(struct mail_form *form)
{
    g_clear_pointer(&form->from, g_ptr_array_unref);
    g_clear_pointer(&form->to, g_ptr_array_unref);
    g_clear_pointer(&form->reply_to, g_ptr_array_unref);
    template_free(form->subject);
    template_free(form->body);
    g_free(form);
}

static bool add_addresses(const struct mail_form *form, struct fields *fields, struct mail *mail,
                          struct error *err)
{
    g_string_append(mail->text, "From: ");
    if (!mailboxes_render(form->from, fields, mail->text, mail->senders, err))
        return FAIL_PREFIX(err, "from");
    g_string_append(mail->text, "\r\nTo: ");
    if (!mailboxes_render(form->to, fields, mail->text, mail->recipients, err))
        return FAIL_PREFIX(err, "to");
    if (form->reply_to) {
        g_autoptr(GPtrArray) unused = g_ptr_array_new_with_free_func(g_free);
        g_string_append(mail->text, "\r\nReply-To: ");
        if (!mailboxes_render(form->reply_to, fields, mail->text, unused, err))
            return FAIL_PREFIX(err, "reply_to");
    }
    g_string_append(mail->text, "\r\n");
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
    g_string_append(mail->text, "Subject: ");
    mime_append_text(mail->text, g_strstrip(subject->str));
    g_string_append(mail->text, "\r\n");
    return true;
}

static void add_date_and_id(struct mail *mail, struct slice id, time_t now)
{
    /* The names are English because the program never sets LC_TIME. */
    char date[64];
    (void)strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S +0000",
                   gmtime_r(&now, &(struct tm){0}));
    g_string_append_printf(mail->text, "Date: %s\r\nMessage-ID: <%.*s%s>\r\n", date, SLICE_ARGS(id),
                           strchr(mail->senders->pdata[0], '@'));
}

static bool add_body(const struct mail_form *form, struct fields *fields, struct mail *mail,
                     struct error *err)
{
    g_autoptr(GString) body = g_string_new(NULL);
    if (!render(form->body, body_escape(form), fields, body, err))
        return FAIL_PREFIX(err, "body");
    g_string_append_printf(mail->text,
                           "Auto-Submitted: auto-generated\r\n"
                           "MIME-Version: 1.0\r\n"
                           "Content-Type: text/%s; charset=UTF-8\r\n"
                           "Content-Transfer-Encoding: quoted-printable\r\n\r\n",
                           form->is_html ? "html" : "plain");
    mime_append_body(mail->text, (struct slice){body->str, body->len});
    return true;
}

struct mail *mail_build(const struct mail_form *form, struct fields *fields, int64_t now_unix_s,
                        struct error *err)
{
    GUARD(mail_free) struct mail *mail = g_new(struct mail, 1);
    *mail = (struct mail){g_ptr_array_new_with_free_func(g_free),
                          g_ptr_array_new_with_free_func(g_free), g_string_new(NULL)};
    if (!add_addresses(form, fields, mail, err) || !add_subject(form, fields, mail, err))
        return NULL;
    add_date_and_id(mail, fields->id, (time_t)now_unix_s);
    return add_body(form, fields, mail, err) ? g_steal_pointer(&mail) : NULL;
}

void mail_free(struct mail *mail)
{
    g_ptr_array_unref(mail->senders);
    g_ptr_array_unref(mail->recipients);
    g_string_free(mail->text, TRUE);
    g_free(mail);
}
