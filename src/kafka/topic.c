#include "kafka/topic.h"

static struct slice copy_to(char **next, struct slice bytes)
{
    if (!bytes.data)
        return bytes;
    struct slice copy = {*next, bytes.size};
    *next = mempcpy(*next, bytes.data, bytes.size);
    return copy;
}

struct message *message_new(const struct record *record, bool borrows_value)
{
    size_t bytes = record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++)
        bytes += record->headers[i].name.size + record->headers[i].value.size;
    struct message *message =
        g_malloc(sizeof *message + record->header_count * sizeof(struct header) + bytes +
                 record->topic.size - (borrows_value ? record->value.size : 0));
    *message = (struct message){.link = {.data = message}, .bytes = bytes, .record = *record};

    char *next = (char *)(message->headers + record->header_count);
    message->record.topic = copy_to(&next, record->topic);
    message->record.key = copy_to(&next, record->key);
    if (!borrows_value)
        message->record.value = copy_to(&next, record->value);
    message->record.headers = message->headers;
    for (size_t i = 0; i < record->header_count; i++) {
        message->headers[i].name = copy_to(&next, record->headers[i].name);
        message->headers[i].value = copy_to(&next, record->headers[i].value);
    }
    return message;
}

bool topic_name_is_legal(struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        char letter = name.data[i];
        if (!g_ascii_isalnum(letter) && letter != '.' && letter != '_' && letter != '-')
            return false;
    }
    return name.size > 0 && name.size <= 249 && !slice_is(name, ".") && !slice_is(name, "..");
}

struct topic *topic_new(struct slice name)
{
    struct topic *topic = g_new0(struct topic, 1);
    topic->name = g_strndup(name.data, name.size);
    topic->partitions = g_ptr_array_new_with_free_func(g_free);
    return topic;
}

void topic_free(struct topic *topic)
{
    topic_reset(topic);
    for (GList *link; (link = g_queue_pop_head_link(&topic->unplaced));)
        g_free(link->data);
    g_ptr_array_unref(topic->partitions);
    g_free(topic->create_refusal);
    g_free(topic->name);
    g_free(topic);
}

bool topic_add(struct topic *topic, struct message *message)
{
    const struct record *record = &message->record;
    int32_t count = topic->partition_count;
    if (count == 0) {
        g_queue_push_tail_link(&topic->unplaced, &message->link);
        return true;
    }
    int32_t partition = record->partition;
    if (partition < 0 && record->key.data)
        partition = rd_kafka_msg_partitioner_murmur2(topic->handle, record->key.data,
                                                     record->key.size, count, NULL, NULL);
    else if (partition < 0)
        partition = (int32_t)(topic->keyless_turn % (unsigned)count);
    if (partition >= count)
        return false;
    message->partition = topic->partitions->pdata[partition];
    message->partition->held_bytes += message->bytes;
    g_queue_push_tail_link(&message->partition->held, &message->link);
    return true;
}

void topic_set_partitions(struct topic *topic, int count)
{
    topic->partition_count = count;
    while (topic->partitions->len < (guint)count) {
        struct partition *partition = g_new(struct partition, 1);
        *partition = (struct partition){topic, (int32_t)topic->partitions->len};
        g_ptr_array_add(topic->partitions, partition);
    }
}

static int by_ticket(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    return ((const struct message *)left)->ticket < ((const struct message *)right)->ticket ? -1
                                                                                            : 1;
}

void topic_reset(struct topic *topic)
{
    for (guint i = 0; i < topic->partitions->len; i++) {
        struct partition *partition = topic->partitions->pdata[i];
        for (GList *link; (link = g_queue_pop_head_link(partition->sent.head ? &partition->sent
                                                                             : &partition->held));)
            g_queue_push_tail_link(&topic->unplaced, link);
    }
    g_queue_sort(&topic->unplaced, by_ticket, NULL);
    g_ptr_array_set_size(topic->partitions, 0);
    topic->partition_count = 0;
    g_clear_pointer(&topic->handle, rd_kafka_topic_destroy);
}

bool topic_is_empty(const struct topic *topic)
{
    for (guint i = 0; i < topic->partitions->len; i++) {
        const struct partition *partition = topic->partitions->pdata[i];
        if (partition->held.head || partition->sent.head)
            return false;
    }
    return !topic->unplaced.head;
}
