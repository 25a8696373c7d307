/* One entry of an smtp handler's `attachments`: `NAME: file PATH`, `NAME: template PATH` or
 * `NAME: base64 {field}`. No I/O once the form is made. */
#pragma once

#include "inbox/handlers/message/fields.h"

/* It never changes, so any thread may use it. */
struct attachment_form;

/* Reads the entry's file. A relative path starts at `folder`. Fails with ERROR_CONFIG. */
struct attachment_form *attachment_form_new(const char *entry, const char *folder,
                                            struct error *err);
void attachment_form_free(struct attachment_form *form);

struct attachment {
    char *name;
    char *type; /* its Content-Type */
    GBytes *content;
    bool from_template;
};

/* Adds a struct attachment to `attachments`, unless its base64 field comes out empty. Fails with
 * ERROR_BAD_EVENT. */
MUST_CHECK bool attachment_build(const struct attachment_form *form, struct fields *fields,
                                 GPtrArray *attachments, struct error *err);
void attachment_free(struct attachment *attachment);

/* Appends its name, type and size for a person to read, and the text of a template. */
void attachment_show(const struct attachment *attachment, GString *out);
