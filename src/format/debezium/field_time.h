/* The date and time kinds of field. `text` is as PostgreSQL prints it, and not NULL. */
#pragma once

#include "format/debezium/field.h"

/* Whether Connect holds the value as a java.util.Date instead of a number. */
bool field_is_java_date(const struct field *field);

/* FIELD_DATE, FIELD_TIME or FIELD_TIMESTAMP, counted in the field's unit. */
int64_t field_time_number(const struct field *field, struct slice text);
void field_append_local(const struct field *field, struct slice text, enum converter converter,
                        GString *out);

/* FIELD_ZONED_TIME or FIELD_ZONED_TIMESTAMP, without quotes. */
void field_append_zoned(const struct field *field, struct slice text, GString *out);
