package walpost.spring;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/**
 * An event to save. Start with {@link #of}.
 *
 * @param payload sent as it is if it is a String, and otherwise as JSON
 * @param outbox the table to write to; null is the default outbox
 */
public record OutboxEvent(
    String destination,
    String type,
    Object payload,
    String key,
    String aggregateType,
    Map<String, String> headers,
    String outbox) {

  /** Refuses an event that lacks its destination, type or payload. */
  public OutboxEvent {
    Objects.requireNonNull(destination, "destination");
    Objects.requireNonNull(type, "type");
    Objects.requireNonNull(payload, "payload");
    headers = Map.copyOf(headers);
  }

  /** An event whose type is the simple name of the payload's class. */
  public static OutboxEvent of(String destination, Object payload) {
    return of(destination, payload.getClass().getSimpleName(), payload);
  }

  /** An event with no key and no headers. */
  public static OutboxEvent of(String destination, String type, Object payload) {
    return new OutboxEvent(destination, type, payload, null, null, Map.of(), null);
  }

  /** Events with the same key keep their order. */
  public OutboxEvent withKey(Object value) {
    String text = Objects.toString(value, null);
    return new OutboxEvent(destination, type, payload, text, aggregateType, headers, outbox);
  }

  /** Sets the outbox's aggregatetype column. */
  public OutboxEvent withAggregateType(String value) {
    return new OutboxEvent(destination, type, payload, key, value, headers, outbox);
  }

  /** Adds a header. The outbox needs a {@code headers_column}. */
  public OutboxEvent withHeader(String name, String value) {
    Map<String, String> more = new LinkedHashMap<>(headers);
    more.put(name, value);
    return new OutboxEvent(destination, type, payload, key, aggregateType, more, outbox);
  }

  /** Chooses one of several outboxes. */
  public OutboxEvent withOutbox(String table) {
    return new OutboxEvent(destination, type, payload, key, aggregateType, headers, table);
  }
}
