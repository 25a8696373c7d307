#include "inbox/handlers/message/mailboxes.h"

#include "inbox/handlers/message/mime.h"
#include "inbox/handlers/message/render.h"

enum {
    MOST_ADDRESS_BYTES = 254, /* RFC 5321 */
    MOST_NAME_BYTES = 1024,
};

struct mailbox {
    struct render_part *name, *address;
};

static void mailbox_free(void *pointer)
{
    struct mailbox *mailbox = pointer;
    render_free(mailbox->name);
    render_free(mailbox->address);
    g_free(mailbox);
}

/* Words with a dot between them, of letters, digits and `marks`. */
static bool is_dotted(const char *text, const char *marks)
{
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        bool allowed = character < 128
                           ? g_ascii_isalnum(*at) || *at == '.' || strchr(marks, *at)
                           : g_unichar_isalnum(character) || g_unichar_ismark(character);
        if (!allowed)
            return false;
    }
    return *text && *text != '.' && !g_str_has_suffix(text, ".") && !strstr(text, "..");
}

/* The address with its domain in ASCII, or NULL where the text is anything but one address. */
static char *plain_address(const GString *text)
{
    if (text->len > MOST_ADDRESS_BYTES || strlen(text->str) != text->len)
        return NULL;
    g_autofree char *local = g_strstrip(g_strdup(text->str));
    char *domain = strchr(local, '@');
    if (!domain)
        return NULL;
    *domain++ = '\0';
    if (!is_dotted(local, "!#$%&'*+-/=?^_`{|}~") || strstr(local, "=?") || !is_dotted(domain, "-_"))
        return NULL;
    /* Checked again, because the conversion folds some characters into punctuation. */
    g_autofree char *ascii =
        g_str_is_ascii(domain) ? g_strdup(domain) : g_hostname_to_ascii(domain);
    return ascii && is_dotted(ascii, "-_") ? g_strconcat(local, "@", ascii, NULL) : NULL;
}

/* The first `wanted` outside quotes and placeholders, else the end. */
static char *find_bare(char *text, char wanted)
{
    for (; *text && *text != wanted; text++) {
        char *closer =
            *text == '"' || *text == '{' ? strchr(text + 1, *text == '"' ? '"' : '}') : 0;
        if (closer)
            text = closer;
    }
    return text;
}

static char *unquote(char *name)
{
    size_t size = strlen(name);
    if (size < 2 || name[0] != '"' || name[size - 1] != '"')
        return name;
    name[size - 1] = '\0';
    return name + 1;
}

static bool could_be_an_address(const struct render_part *address)
{
    g_autoptr(GString) sample = g_string_new(NULL);
    render_sample(address, "x", sample);
    if (address->field && !strchr(sample->str, '@'))
        g_string_append(sample, "@x");
    g_autofree char *plain = plain_address(sample);
    return plain != NULL;
}

static bool add_mailbox(GPtrArray *mailboxes, char *text, struct error *err)
{
    g_autofree char *written = g_strdup(text);
    const char *name = "";
    const char *address = text;
    char *bracket = find_bare(text, '<');
    if (*bracket && g_str_has_suffix(text, ">")) {
        text[strlen(text) - 1] = '\0';
        *bracket = '\0';
        name = unquote(g_strchomp(text));
        address = bracket + 1;
    }
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    g_ptr_array_add(mailboxes, mailbox);
    if (!(mailbox->name = render_compile(name, ESCAPE_LINE, err)) ||
        !(mailbox->address = render_compile(address, ESCAPE_NONE, err)))
        return false;
    if (could_be_an_address(mailbox->address))
        return true;
    error_set(err, ERROR_CONFIG, "\"%s\" is not a mail address", written);
    return FAIL_HINT(err, "write desk@example.com or Name <desk@example.com>, with commas between "
                          "addresses and quotes around a name that holds one");
}

GPtrArray *mailboxes_compile(const char *text, struct error *err)
{
    g_autoptr(GPtrArray) mailboxes = g_ptr_array_new_with_free_func(mailbox_free);
    g_autofree char *copy = g_strdup(text);
    for (char *rest = copy; *rest;) {
        char *piece = rest;
        rest = find_bare(rest, ',');
        if (*rest)
            *rest++ = '\0';
        if (*g_strstrip(piece) && !add_mailbox(mailboxes, piece, err))
            return NULL;
    }
    if (mailboxes->len > 0)
        return g_steal_pointer(&mailboxes);
    error_set(err, ERROR_CONFIG, "it holds no mail address");
    return NULL;
}

static bool render_mailbox(const struct mailbox *mailbox, bool optional, struct fields *fields,
                           GString *header, GPtrArray *addresses, struct error *err)
{
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    if (!render(mailbox->name, ESCAPE_LINE, fields, name, err) ||
        !render(mailbox->address, ESCAPE_NONE, fields, text, err))
        return false;
    if (optional && strspn(text->str, " ") == text->len)
        return true;
    if (name->len > MOST_NAME_BYTES)
        return FAIL(err, ERROR_BAD_EVENT, "a name is longer than %d bytes", MOST_NAME_BYTES);
    char *address = plain_address(text);
    if (!address)
        return FAIL(err, ERROR_BAD_EVENT, "{%s} does not give exactly one plain mail address",
                    mailbox->address->field->label);
    g_ptr_array_add(addresses, address);
    if (!*g_strstrip(name->str)) {
        g_string_append(header, address);
        return true;
    }
    mime_append_name(header, name->str);
    g_string_append_printf(header, "%s <%s>", g_str_has_suffix(header->str, "?=") ? "\r\n" : "",
                           address);
    return true;
}

bool mailboxes_render(const GPtrArray *mailboxes, bool optional, struct fields *fields,
                      GString *header, GPtrArray *addresses, struct error *err)
{
    size_t start = header->len;
    for (guint i = 0; i < mailboxes->len; i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        if (!render_mailbox(mailboxes->pdata[i], optional, fields, text, addresses, err))
            return false;
        if (text->len > 0)
            g_string_append_printf(header, "%s%s", header->len > start ? ",\r\n " : "", text->str);
    }
    return true;
}
