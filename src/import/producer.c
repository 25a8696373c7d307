#include "import/producer.h"

struct property producer_find(struct draft *draft, const char *name)
{
    const struct property places[] = {
        {CONNECTOR, draft_printf(draft, "producer.override.%s", name)},
        {WORKER, draft_printf(draft, "producer.%s", name)},
        {WORKER, name},
    };
    const struct property *found = NULL;
    for (const struct property *at = places; at < places + G_N_ELEMENTS(places); at++) {
        const char *value = draft_peek(draft, at->owner, at->key);
        if (value && found)
            draft_ignore(draft, at->owner, at->key, draft_printf(draft, "%s wins", found->key));
        else if (value)
            found = at;
    }
    return found ? *found : places[0];
}

const char *producer_take(struct draft *draft, const char *name)
{
    struct property property = producer_find(draft, name);
    return draft_take(draft, property.owner, property.key);
}

const char *producer_take_choice(struct draft *draft, const char *name, const char *map)
{
    struct property property = producer_find(draft, name);
    return draft_take_choice(draft, property.owner, property.key, map);
}
