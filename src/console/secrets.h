/* Keeps the pipelines' secrets out of the console's replies. */
#pragma once

#include "config/folder.h"

/* Has log_redact() hide the secrets of `entries`, which are struct folder_entry, as their files
 * have them now. Earlier values stay hidden, so call it again to follow a rotation. */
void secrets_hide(const GPtrArray *entries);
