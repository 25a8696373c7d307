/* Values as Java and Jackson print them. */
#pragma once

#include "format/pieces.h"

/* The inside of a JSON string: as json_append_string(), but characters beyond the BMP are escaped.
 */
void java_append_escaped(GString *out, struct slice text);
/* The same in quotes. */
void java_append_string(GString *out, struct slice text);

/* Double.toString() or Float.toString(). In JSON, NaN and the infinities are quoted. */
void java_append_floating(GString *out, double number, bool is_float, bool in_json);

/* These take a finite numeric as PostgreSQL prints it, such as "-12.50". */

/* BigDecimal.toString() */
void java_append_decimal(GString *out, struct slice decimal);
/* BigDecimal.unscaledValue().toByteArray(), in base64 */
void java_append_unscaled(GString *out, struct slice decimal);
/* The number of digits after the point. */
size_t decimal_scale(struct slice decimal);
