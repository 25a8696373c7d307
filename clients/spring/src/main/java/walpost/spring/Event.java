package walpost.spring;

import java.util.Map;
import java.util.UUID;

/**
 * One attempt at an event.
 *
 * @param id the inbox's token, which is the same on every attempt
 * @param key null for an event with no key
 * @param payload the text itself for String; otherwise read from JSON, and null for a tombstone
 * @param attempt counts from 1
 */
public record Event<T>(
    UUID id,
    String type,
    String key,
    String topic,
    String source,
    T payload,
    Map<String, String> headers,
    int attempt) {

  /** Returns the same event with another payload. */
  public <U> Event<U> withPayload(U other) {
    return new Event<>(id, type, key, topic, source, other, headers, attempt);
  }
}
