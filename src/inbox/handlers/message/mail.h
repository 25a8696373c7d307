/* Builds the message of an smtp handler. No I/O and no clock. */
#pragma once

#include "base/guard.h"
#include "config/handler.h"
#include "inbox/handlers/message/fields.h"

/* The handler's templates. They never change, so any thread may use them. */
struct mail_form;

/* Fails with ERROR_CONFIG, naming the option. */
struct mail_form *mail_form_new(const struct handler_config *config, struct error *err);
void mail_form_free(struct mail_form *form);
GUARD_DEFINE(mail_form, mail_form_free)

struct mail {
    GPtrArray *senders;    /* one bare address */
    GPtrArray *recipients; /* bare addresses */
    GString *text;         /* headers and body, each line ending in CRLF */
};

/* The Message-ID depends only on the event's id and the sender. Fails with ERROR_BAD_EVENT. */
struct mail *mail_build(const struct mail_form *form, struct fields *fields, int64_t now_unix_s,
                        struct error *err);
void mail_free(struct mail *mail);
GUARD_DEFINE(mail, mail_free)
