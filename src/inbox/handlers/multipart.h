/* Hands a mail of several parts to libcurl's MIME interface. */
#pragma once

#include "inbox/handlers/message/mail.h"

#include <curl/curl.h>

struct multipart {
    curl_mime *parts;
    struct curl_slist *headers;
};

/* Makes the mail the upload of `easy`. It copies what it needs. */
struct multipart multipart_attach(const struct mail *mail, CURL *easy);
/* Once the handle is reset or gone. It also takes a zeroed struct. */
void multipart_clear(struct multipart *multipart);
