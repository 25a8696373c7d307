/* NOLINTBEGIN(misc-no-recursion): bounded by FILTER_MAX_DEPTH */
#include "outbox/filter.h"

struct parser {
    const char *at;
    const struct table *table;
    int depth;
    struct error *err;
};

/* Longer ones stand first. */
static const struct {
    const char *text;
    unsigned orders;
} operators[] = {
    {"<>", ORDER_LESS | ORDER_GREATER},
    {"!=", ORDER_LESS | ORDER_GREATER},
    {"<=", ORDER_LESS | ORDER_EQUAL},
    {">=", ORDER_GREATER | ORDER_EQUAL},
    {"<", ORDER_LESS},
    {">", ORDER_GREATER},
    {"=", ORDER_EQUAL},
};

const char *filter_operator(unsigned orders)
{
    size_t i = 0;
    while (operators[i].orders != orders)
        i++;
    return operators[i].text;
}

static void constant_clear(void *constant)
{
    g_free(((struct filter_constant *)constant)->text);
}

static struct filter *node_new(enum filter_kind kind)
{
    struct filter *node = g_new0(struct filter, 1);
    node->kind = kind;
    node->children = g_ptr_array_new_with_free_func((GDestroyNotify)filter_free);
    node->constants = g_array_new(FALSE, FALSE, sizeof(struct filter_constant));
    g_array_set_clear_func(node->constants, constant_clear);
    return node;
}

void filter_free(struct filter *filter)
{
    g_ptr_array_unref(filter->children);
    g_array_unref(filter->constants);
    g_free(filter);
}

/* Takes over `child`, which may be NULL after a failure. */
static struct filter *negate_if(bool is_negated, struct filter *child)
{
    if (!is_negated || !child)
        return child;
    struct filter *node = node_new(FILTER_NOT);
    g_ptr_array_add(node->children, child);
    return node;
}

static bool is_word_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_' || c == '$' || (c & 0x80);
}

static const char *next(struct parser *parser)
{
    while (g_ascii_isspace(*parser->at))
        parser->at++;
    return parser->at;
}

/* Takes a keyword in any letter case, or a sign. */
static bool take(struct parser *parser, const char *token)
{
    size_t size = strlen(token);
    if (g_ascii_strncasecmp(next(parser), token, size) != 0 ||
        (is_word_byte(*token) && is_word_byte(parser->at[size])))
        return false;
    parser->at += size;
    return true;
}

static bool expected(struct parser *parser, const char *what)
{
    if (*next(parser))
        error_set(parser->err, ERROR_CONFIG, "outbox.where: expected %s at `%.30s`", what,
                  parser->at);
    else
        error_set(parser->err, ERROR_CONFIG, "outbox.where: expected %s at the end", what);
    return FAIL_HINT(parser->err,
                     "it compares columns with constants, as in kind = 'order', and has IN, "
                     "BETWEEN, LIKE, IS NULL, AND, OR and NOT, but no functions or casts");
}

/* Returns NULL where the closing quote is missing. */
static char *take_quoted(struct parser *parser)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char quote = *parser->at;
    const char *c = parser->at + 1;
    for (; *c != quote || c[1] == quote; c += 1 + (*c == quote)) {
        if (!*c) {
            error_set(parser->err, ERROR_CONFIG, "outbox.where: a closing %c is missing", quote);
            return NULL;
        }
        g_string_append_c(text, *c);
    }
    parser->at = c + 1;
    return g_strdup(text->str);
}

static size_t number_size(const char *text)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (!g_ascii_isdigit(digits[*digits == '.']) ||
        (*digits == '0' && g_ascii_tolower(digits[1]) == 'x'))
        return 0;
    char *end = NULL;
    g_ascii_strtod(text, &end);
    return is_word_byte(*end) ? 0 : (size_t)(end - text);
}

static bool starts_constant(struct parser *parser)
{
    struct parser ahead = *parser;
    return *next(parser) == '\'' || number_size(parser->at) > 0 || take(&ahead, "true") ||
           take(&ahead, "false");
}

static void add_constant(struct filter *node, int kind, char *text)
{
    struct filter_constant constant = {kind};
    constant.text = text;
    g_array_append_val(node->constants, constant);
}

static bool take_constant(struct parser *parser, struct filter *node)
{
    size_t digits = number_size(next(parser));
    if (digits > 0) {
        add_constant(node, CONSTANT_NUMBER, g_strndup(parser->at, digits));
        parser->at += digits;
    } else if (take(parser, "true")) {
        add_constant(node, CONSTANT_BOOL, g_strdup("true"));
    } else if (take(parser, "false")) {
        add_constant(node, CONSTANT_BOOL, g_strdup("false"));
    } else if (take(parser, "null")) {
        error_set(parser->err, ERROR_CONFIG, "outbox.where: a comparison with NULL is never true");
        return FAIL_HINT(parser->err, "write IS NULL or IS NOT NULL");
    } else if (*parser->at == '\'') {
        char *text = take_quoted(parser);
        if (!text)
            return false;
        add_constant(node, CONSTANT_STRING, text);
    } else {
        return expected(parser, "a constant, such as 'text' in single quotes,");
    }
    return true;
}

static bool take_column(struct parser *parser, struct filter *node)
{
    const char *start = next(parser);
    g_autofree char *name = NULL;
    if (*start == '"') {
        name = take_quoted(parser);
        if (!name)
            return false;
    } else {
        while (is_word_byte(*parser->at))
            parser->at++;
        name = g_ascii_strdown(start, parser->at - start);
        if (!*name || *next(parser) == '(') {
            parser->at = start;
            return expected(parser, "a column");
        }
    }
    node->index = table_require_column(parser->table, name, "outbox.where", parser->err);
    if (node->index < 0)
        return false;
    node->column = &parser->table->columns[node->index];
    return true;
}

static bool take_operator(struct parser *parser, struct filter *node)
{
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (take(parser, operators[i].text)) {
            node->orders = operators[i].orders;
            return true;
        }
    }
    return false;
}

/* As in 5 < size. */
static bool take_mirrored(struct parser *parser, struct filter *node)
{
    if (!take_constant(parser, node))
        return false;
    if (!take_operator(parser, node))
        return expected(parser, "a comparison");
    unsigned orders = node->orders;
    node->orders = (orders & ORDER_EQUAL) | (orders & ORDER_LESS ? ORDER_GREATER : 0) |
                   (orders & ORDER_GREATER ? ORDER_LESS : 0);
    return take_column(parser, node);
}

static bool take_is(struct parser *parser, struct filter *node)
{
    node->kind = FILTER_IS_NULL;
    if (take(parser, "null"))
        return true;
    node->kind = FILTER_IS;
    struct parser ahead = *parser;
    if (!take(&ahead, "true") && !take(&ahead, "false"))
        return expected(parser, "NULL, TRUE or FALSE");
    return take_constant(parser, node);
}

static bool take_list(struct parser *parser, struct filter *node)
{
    node->kind = FILTER_IN;
    if (!take(parser, "("))
        return expected(parser, "(");
    do {
        if (!take_constant(parser, node))
            return false;
    } while (take(parser, ","));
    if (!take(parser, ")"))
        return expected(parser, ", or )");
    return true;
}

static bool take_between(struct parser *parser, struct filter *node)
{
    for (int side = 0; side < 2; side++) {
        struct filter *bound = node_new(FILTER_COMPARE);
        g_ptr_array_add(node->children, bound);
        bound->column = node->column;
        bound->index = node->index;
        bound->orders = ORDER_EQUAL | (side == 0 ? ORDER_GREATER : ORDER_LESS);
        if (side == 1 && !take(parser, "and"))
            return expected(parser, "AND");
        if (!take_constant(parser, bound))
            return false;
    }
    node->kind = FILTER_AND;
    node->column = NULL;
    return true;
}

/* Reads what follows a column. */
static bool take_test(struct parser *parser, struct filter *node, bool *is_negated)
{
    if (take_operator(parser, node))
        return take_constant(parser, node);
    if (take(parser, "is")) {
        *is_negated = take(parser, "not");
        return take_is(parser, node);
    }
    *is_negated = take(parser, "not");
    if (take(parser, "in"))
        return take_list(parser, node);
    if (take(parser, "between"))
        return take_between(parser, node);
    if (take(parser, "like")) {
        node->kind = FILTER_LIKE;
        return take_constant(parser, node);
    }
    if (*is_negated)
        return expected(parser, "IN, BETWEEN or LIKE");
    if (node->column->type != TYPE_BOOL)
        return expected(parser, "a comparison");
    add_constant(node, CONSTANT_BOOL, g_strdup("true"));
    return true;
}

static struct filter *parse_term(struct parser *parser)
{
    GUARD(filter_free) struct filter *node = node_new(FILTER_COMPARE);
    node->orders = ORDER_EQUAL;
    bool is_negated = false;
    bool ok = starts_constant(parser)
                  ? take_mirrored(parser, node)
                  : take_column(parser, node) && take_test(parser, node, &is_negated);
    return ok ? negate_if(is_negated, g_steal_pointer(&node)) : NULL;
}

static struct filter *parse_chain(struct parser *parser, enum filter_kind kind);

static struct filter *parse_factor(struct parser *parser)
{
    if (++parser->depth > FILTER_MAX_DEPTH) {
        error_set(parser->err, ERROR_CONFIG, "outbox.where is nested deeper than %d levels",
                  FILTER_MAX_DEPTH);
        return NULL;
    }
    GUARD(filter_free) struct filter *node = NULL;
    if (take(parser, "not")) {
        node = negate_if(true, parse_factor(parser));
    } else if (take(parser, "(")) {
        node = parse_chain(parser, FILTER_OR);
        if (node && !take(parser, ")") && !expected(parser, "AND, OR or )"))
            return NULL;
    } else {
        node = parse_term(parser);
    }
    parser->depth--;
    return g_steal_pointer(&node);
}

/* AND binds more tightly than OR, so the links of an OR are chains of AND. */
static struct filter *parse_chain(struct parser *parser, enum filter_kind kind)
{
    GUARD(filter_free) struct filter *chain = node_new(kind);
    do {
        struct filter *link =
            kind == FILTER_OR ? parse_chain(parser, FILTER_AND) : parse_factor(parser);
        if (!link)
            return NULL;
        g_ptr_array_add(chain->children, link);
    } while (take(parser, kind == FILTER_OR ? "or" : "and"));
    if (chain->children->len == 1)
        return g_ptr_array_steal_index(chain->children, 0);
    return g_steal_pointer(&chain);
}

struct filter *filter_parse(const char *text, const struct table *table, struct error *err)
{
    if (strlen(text) > FILTER_MAX_BYTES) {
        error_set(err, ERROR_CONFIG, "outbox.where is longer than %d bytes", FILTER_MAX_BYTES);
        return NULL;
    }
    struct parser parser = {text, table, 0, err};
    GUARD(filter_free) struct filter *filter = parse_chain(&parser, FILTER_OR);
    if (filter && *next(&parser) && !expected(&parser, "AND or OR"))
        return NULL;
    return g_steal_pointer(&filter);
}
/* NOLINTEND(misc-no-recursion) */
