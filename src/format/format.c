#include "format/format.h"

#include "format/cloudevents.h"
#include "format/debezium/debezium.h"
#include "format/envelope.h"
#include "format/plain.h"

const struct format *format_get(enum format_choice choice)
{
    static const struct format *const formats[] = {
        [FORMAT_PLAIN] = &plain_format,
        [FORMAT_ENVELOPE] = &envelope_format,
        [FORMAT_CLOUDEVENTS] = &cloudevents_format,
        [FORMAT_DEBEZIUM] = &debezium_format,
    };
    g_assert(choice < G_N_ELEMENTS(formats));
    return formats[choice];
}
