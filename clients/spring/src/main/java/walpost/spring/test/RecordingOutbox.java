package walpost.spring.test;

import java.time.Instant;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import walpost.spring.Outbox;
import walpost.spring.OutboxEvent;

/** An outbox in memory, for unit tests. It needs no transaction, and knows of no rollback. */
public final class RecordingOutbox implements Outbox {
  /** An event that waits for its time. The name may be null. */
  public record Scheduled(UUID id, Instant deliverAt, OutboxEvent event, String name) {}

  private final List<OutboxEvent> saved = new CopyOnWriteArrayList<>();
  private final List<Scheduled> scheduled = new CopyOnWriteArrayList<>();

  /** Returns the saved events, oldest first. */
  public List<OutboxEvent> saved() {
    return List.copyOf(saved);
  }

  /** Returns the scheduled events that were neither replaced nor cancelled. */
  public List<Scheduled> scheduled() {
    return List.copyOf(scheduled);
  }

  @Override
  public UUID save(OutboxEvent event) {
    saved.add(event);
    return UUID.randomUUID();
  }

  @Override
  public UUID schedule(Instant deliverAt, OutboxEvent event, String name) {
    if (name != null) {
      cancel(name);
    }
    UUID id = UUID.randomUUID();
    scheduled.add(new Scheduled(id, deliverAt, event, name));
    return id;
  }

  @Override
  public boolean cancel(UUID id) {
    return scheduled.removeIf(waiting -> id.equals(waiting.id()));
  }

  @Override
  public boolean cancel(String name) {
    return scheduled.removeIf(waiting -> name.equals(waiting.name()));
  }
}
