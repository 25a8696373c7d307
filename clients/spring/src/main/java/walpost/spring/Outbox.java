package walpost.spring;

import java.time.Instant;
import java.util.UUID;

/** Writes events in the current transaction. Every method fails where there is none. */
public interface Outbox {
  /** Saves an event, and returns its id. */
  UUID save(OutboxEvent event);

  /** Saves an event for a later time, and returns its id. */
  default UUID schedule(Instant deliverAt, OutboxEvent event) {
    return schedule(deliverAt, event, null);
  }

  /** The same under a name, which replaces a waiting event of that name. */
  UUID schedule(Instant deliverAt, OutboxEvent event, String name);

  /** Withdraws a scheduled event, and returns whether that was in time. */
  boolean cancel(UUID id);

  /** Withdraws the scheduled event of that name, and returns whether that was in time. */
  boolean cancel(String name);
}
