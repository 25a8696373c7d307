/* Builds the message of an smtp handler. No clock, and no I/O once the form is made. */
#pragma once

#include "base/guard.h"
#include "config/handler.h"
#include "inbox/handlers/message/attachment.h"

/* The handler's templates. They never change, so any thread may use them. */
struct mail_form;

/* Reads the attachments' files, whose relative paths start at `folder`. Fails with ERROR_CONFIG,
 * naming the option. */
struct mail_form *mail_form_new(const struct handler_config *config, const char *folder,
                                struct error *err);
void mail_form_free(struct mail_form *form);
GUARD_DEFINE(mail_form, mail_form_free)

struct mail {
    char *sender;           /* a bare address */
    GPtrArray *recipients;  /* bare addresses, each once */
    GPtrArray *headers;     /* of "Name: value", encoded and folded, without those of the content */
    GString *text, *html;   /* UTF-8; one may be NULL */
    GPtrArray *attachments; /* of struct attachment */
};

/* The Message-ID depends only on the event's id and the sender. Fails with ERROR_BAD_EVENT. */
struct mail *mail_build(const struct mail_form *form, struct fields *fields, int64_t now_unix_s,
                        struct error *err);
void mail_free(struct mail *mail);
GUARD_DEFINE(mail, mail_free)

/* The whole message, each line ending in CRLF, or NULL where it has several parts. */
GString *mail_single_part(const struct mail *mail);
/* Appends the envelope, the headers and the parts for a person to read. */
void mail_show(const struct mail *mail, GString *out);
